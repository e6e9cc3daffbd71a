rewarp_python_test(compilers ENVIRONMENT TEST_TOOLKIT=${REWARP_CUDA_ROOT}
                                         TEST_COMPILERS=${PROJECT_SOURCE_DIR}/.deps/compilers)
