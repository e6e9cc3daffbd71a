add_library(rewarp_audit MODULE redirect.cpp divert.cpp compilers.cpp ../entries.c)
set_source_files_properties(../entries.c PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(rewarp_audit PRIVATE rewarp_support)

add_library(rewarp_audit32 MODULE redirect.cpp divert.cpp runtime32.cpp ../../../support/windows/descriptor.cpp
            ../../../support/windows/system.cpp)
set_target_properties(rewarp_audit32 PROPERTIES REWARP_32_BIT ON)

foreach(target rewarp_audit rewarp_audit32)
  rewarp_source_target(${target})
  rewarp_windows_file(${target} rewarp-redirect.dll)
endforeach()

add_executable(rewarp-inject inject.cpp)
rewarp_source_target(rewarp-inject)
target_link_libraries(rewarp-inject PRIVATE rewarp_support)
set_target_properties(rewarp-inject PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/x86)
