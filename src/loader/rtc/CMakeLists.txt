if(WIN32)
  return()
endif()

# Stands between a program and its own copies of NVIDIA's compilers. The audit library loads it when one is used.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rewarp_jit MODULE ${sources})
rewarp_source_target(rewarp_jit)
rewarp_injected(rewarp_jit)
set_target_properties(rewarp_jit PROPERTIES OUTPUT_NAME rewarp-jit)
target_link_libraries(rewarp_jit PRIVATE rewarp_runtime)
add_dependencies(rewarp rewarp_jit)
