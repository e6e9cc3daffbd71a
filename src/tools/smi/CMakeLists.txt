file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(rewarp_smi ${sources})
rewarp_source_target(rewarp_smi)
target_link_libraries(rewarp_smi PRIVATE rewarp_monitor)
target_compile_options(rewarp_smi PRIVATE -O0)
# The launcher puts this folder on PATH.
set_target_properties(rewarp_smi PROPERTIES OUTPUT_NAME nvidia-smi
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/bin)
if(NOT REWARP_SANITIZE)
  target_link_options(rewarp_smi PRIVATE -static-libstdc++ -static-libgcc)
endif()
