add_executable(ptx_survey EXCLUDE_FROM_ALL survey.cpp)
set_target_properties(ptx_survey PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(ptx_survey PRIVATE rewarp_ptx)
