rewarp_unit_test(ptx SOURCES ptx_test.cpp LINK rewarp_ptx)

add_test(NAME ptx_coverage_page COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/scripts/ptx_coverage.py --check
         --compiler ${CMAKE_CXX_COMPILER})

add_executable(ptx_survey EXCLUDE_FROM_ALL survey.cpp)
set_target_properties(ptx_survey PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(ptx_survey PRIVATE rewarp_device rewarp_ptx rewarp_image)

rewarp_nvcc_program(printf SOURCES printf.cu FLAGS -arch=compute_80 ALL)
rewarp_nvcc_program(device_library SOURCES library.cu FLAGS -arch=compute_80 -std=c++17 ALL)
foreach(tier compile interpret)
  add_test(NAME ptx_printf_${tier} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND sh -c "\"$0\" run --device cpu -- \"$1\" | diff printf.expected -" $<TARGET_FILE:rewarp>
                   ${CMAKE_CURRENT_BINARY_DIR}/printf)
  add_test(NAME ptx_library_${tier} COMMAND rewarp run --device cpu -- ${CMAKE_CURRENT_BINARY_DIR}/device_library)
  set_tests_properties(ptx_printf_${tier} ptx_library_${tier} PROPERTIES TIMEOUT 120
                       ENVIRONMENT "REWARP_TIER=${tier};REWARP_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache")
endforeach()

# fuzz.sh builds and runs it.
add_executable(ptx_fuzz EXCLUDE_FROM_ALL fuzz.cpp)
set_target_properties(ptx_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(ptx_fuzz PRIVATE rewarp_ptx)
target_link_options(ptx_fuzz PRIVATE -fsanitize=fuzzer)
