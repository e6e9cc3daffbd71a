find_path(CLI11_INCLUDE_DIR CLI/App.hpp REQUIRED)
find_path(ARCHIVE_INCLUDE_DIR archive_entry.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(rewarp ${sources})
rewarp_source_target(rewarp)
target_include_directories(rewarp SYSTEM PRIVATE ${CLI11_INCLUDE_DIR} ${ARCHIVE_INCLUDE_DIR})
target_link_libraries(rewarp PRIVATE rewarp_port rewarp_runtime $<TARGET_NAME_IF_EXISTS:rewarp_sim_launch>)
add_dependencies(rewarp rewarp_smi rewarp_audit rewarp_nvtx rewarp_rtc)
# The launcher puts this folder on PATH.
set(stand_in compute-sanitizer)
if(WIN32)
  set(stand_in compute-sanitizer.cmd)
endif()
configure_file(${stand_in} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/bin/${stand_in} COPYONLY)
if(NOT WIN32)
  add_dependencies(rewarp rewarp_nodes)
endif()
if(NOT REWARP_SANITIZE)
  # LD_LIBRARY_PATH may offer an older C++ library for the application's sake.
  target_link_options(rewarp PRIVATE -static-libstdc++ -static-libgcc)
endif()

# CLI11 and the JSON library take three times as long to compile with optimisation, and here run for microseconds.
set_source_files_properties(parser.cpp cache.cpp compare.cpp doctor.cpp interfaces.cpp output.cpp probes.cpp report.cpp
                            run.cpp scan.cpp stage.cpp compute_sanitizer.cpp host_lines.cpp profile.cpp profile_page.cpp
                            remedies.cpp sanitize.cpp twin.cpp comparison.cpp port.cpp verification.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(call_log.cpp trace.cpp trace_summary.cpp packages.cpp profile_totals.cpp timeline.cpp
                            watched_run.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(installation.cpp PROPERTIES COMPILE_DEFINITIONS REWARP_VERSION="${PROJECT_VERSION}")
