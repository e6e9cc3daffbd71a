if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

rewarp_library(sim_launch SOURCES gpu.cpp launch.cpp LINK rewarp_support)

add_executable(rewarp-sim-decoder decoder/main.cpp)
rewarp_source_target(rewarp-sim-decoder)
target_link_libraries(rewarp-sim-decoder PRIVATE rewarp_support)
set_target_properties(rewarp-sim-decoder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

file(GLOB isa_sources CONFIGURE_DEPENDS isa/*.cpp)
file(GLOB sources CONFIGURE_DEPENDS kfd/*.cpp machine/*.cpp)
# Loops over lanes use the host's vector unit, under the rounding mode of the simulated wave.
set_source_files_properties(${isa_sources} PROPERTIES COMPILE_OPTIONS
                            "-march=x86-64-v3;-frounding-math;-fno-math-errno")

add_library(rewarp_sim MODULE ${sources} ${isa_sources} decoder/client.cpp)
rewarp_source_target(rewarp_sim)
rewarp_injected(rewarp_sim)
target_link_libraries(rewarp_sim PRIVATE rewarp_sim_launch)
target_link_options(rewarp_sim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/kfd/exports.map)
add_dependencies(rewarp_sim rewarp-sim-decoder)

# <linux/kfd_ioctl.h> includes <drm/drm.h> only for the basic types, and Debian does not ship it under that name.
file(CONFIGURE OUTPUT include/drm/drm.h CONTENT "#include <linux/types.h>\n")
target_include_directories(rewarp_sim SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
