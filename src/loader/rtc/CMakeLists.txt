if(WIN32)
  return()
endif()

# Stands between a program and its own copies of NVIDIA's compilers. The audit library loads it when one is used.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rewarp_rtc MODULE ${sources})
rewarp_source_target(rewarp_rtc)
rewarp_injected(rewarp_rtc)
set_target_properties(rewarp_rtc PROPERTIES OUTPUT_NAME rewarp-jit)
target_link_libraries(rewarp_rtc PRIVATE rewarp_runtime)

configure_file(ptxas-blackwell ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/bin/ptxas-blackwell COPYONLY)
