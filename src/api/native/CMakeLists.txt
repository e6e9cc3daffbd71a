if(WIN32)
  return()
endif()

# What `rewarp run --device native --trace` puts between a program and NVIDIA's driver. It has a folder and an audit
# library to itself, so that the program keeps all of NVIDIA's other libraries.
set(out ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(GLOB scripts ${REWARP_API_GENERATOR}/*.py)
add_custom_command(
  OUTPUT ${out}/forwarders.cpp
  BYPRODUCTS ${out}/tables.cpp
  COMMAND Python3::Interpreter -B ${REWARP_API_GENERATOR}/forwarders.py ${CMAKE_CXX_COMPILER}
          ${REWARP_DRIVER_HEADERS} ${out}
  COMMAND Python3::Interpreter -B ${REWARP_API_GENERATOR}/driver_tables.py ${REWARP_DRIVER_HEADERS}
          ${out}/exports.json ${out}/tables.cpp
  DEPENDS ${scripts}
  COMMENT "Generating the forwarders to NVIDIA's driver"
  VERBATIM)
set_source_files_properties(${out}/forwarders.cpp PROPERTIES COMPILE_OPTIONS "-O0;-Wno-deprecated-declarations")

add_library(native_driver SHARED forward.cpp ../cuda/variants.cpp ${out}/forwarders.cpp ${out}/tables.cpp)
rewarp_source_target(native_driver)
rewarp_injected(native_driver)
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: cu*; local: *; };\n")
target_include_directories(native_driver SYSTEM PRIVATE ${out} ${REWARP_DRIVER_HEADERS})
target_link_libraries(native_driver PRIVATE rewarp_api rewarp_device)
target_link_options(native_driver PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set_target_properties(native_driver PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME libcuda.so.1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/native)

add_custom_command(
  OUTPUT ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/native/librewarp-audit.so
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:rewarp_audit> ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/native/librewarp-audit.so
  DEPENDS rewarp_audit
  VERBATIM)
target_sources(native_driver PRIVATE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/native/librewarp-audit.so)
