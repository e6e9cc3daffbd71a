# The oracle for calls: see docs/reference/call-oracle.md.
find_program(REWARP_TEST_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.deps/venv/bin REQUIRED)
set(calls ${REWARP_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/calls.py)
set(run rewarp run --cache-dir ${PROJECT_BINARY_DIR}/tests/cache)

# One test for each library: the modules of its families are LIBRARY.py and LIBRARY_*.py.
file(GLOB libraries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/families families/[a-z]*.py)
list(TRANSFORM libraries REPLACE "[_.].*" "")
list(REMOVE_DUPLICATES libraries)
foreach(library IN LISTS libraries)
  set(replay ${run} --device cpu -- ${calls} replay ${library} ${library}_*)
  add_test(NAME calls_${library} COMMAND ${replay})
  set_tests_properties(calls_${library} PROPERTIES TIMEOUT 900)
  if(NOT library STREQUAL driver)
    add_test(NAME calls_${library}_portable COMMAND ${replay})
    set_tests_properties(calls_${library}_portable PROPERTIES TIMEOUT 900 ENVIRONMENT REWARP_MATH=portable)
  endif()
endforeach()

add_test(NAME calls_coverage COMMAND ${calls} coverage --check --build ${PROJECT_BINARY_DIR})
add_custom_target(calls_sim COMMAND ${run} --device sim:gfx1100 -- ${calls} replay --jobs 2 USES_TERMINAL VERBATIM)
