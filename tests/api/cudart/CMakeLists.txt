set(newest ${PROJECT_SOURCE_DIR}/.deps/cuda-newest)
rewarp_nvcc_program(runtime_calls SOURCES calls.cu NVCC ${newest}/bin/nvcc ALL
                    FLAGS -arch=compute_80 -w -cudart=none -L${newest}/lib -l:libcudart.so.13)
rewarp_python_test(own_runtime ENVIRONMENT TEST_BUILD=${PROJECT_BINARY_DIR} TEST_NVIDIA=${newest}/lib)
