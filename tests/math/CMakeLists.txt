# The program knows nothing of Rewarp: with NVIDIA's libraries first on LD_LIBRARY_PATH, it tests those.
rewarp_unit_test(math LINK cuda_headers math_headers ${CMAKE_DL_LIBS} libcuda_so_1 libcublas_so_13 libcublasLt_so_13 libcudnn_so_9
                 libcufft_so_12 libcusolver_so_12 libcusparse_so_12)
add_dependencies(math_test cublas cublaslt cudnn cufft cusolver cusparse)
set_property(TEST math_test APPEND PROPERTY ENVIRONMENT REWARP_DEVICE=cpu)

add_test(NAME math_portable COMMAND math_test)
set_tests_properties(math_portable PROPERTIES TIMEOUT 600 ENVIRONMENT
                     "REWARP_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache;REWARP_DEVICE=cpu;REWARP_MATH=portable")

rewarp_python_test(wild_pointers)

add_subdirectory(rocm)

# A kernel that takes the address of a parameter is much slower, because each thread then copies them all.
add_test(NAME math_parameters COMMAND sh -c "grep cvta.param *.ptx; test $? = 1"
         WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/src/math)
