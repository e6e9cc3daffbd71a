find_path(CLI11_INCLUDE_DIR CLI/App.hpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(rewarp ${sources})
rewarp_source_target(rewarp)
target_include_directories(rewarp SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(rewarp PRIVATE rewarp_support rewarp_sim_launch)
add_dependencies(rewarp rewarp_audit)

# CLI11 takes three times as long to compile with optimisation, and runs for microseconds.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(installation.cpp PROPERTIES COMPILE_DEFINITIONS REWARP_VERSION="${PROJECT_VERSION}")
