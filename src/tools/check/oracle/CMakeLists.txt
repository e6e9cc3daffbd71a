find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)
rewarp_library(oracle SOURCES driver.cpp kernel.cpp oracle.cpp suite.cpp tensor.cpp value.cpp
               LINK rewarp_support cuda_headers ${ZSTD_ARCHIVE})

# The same program twice: for developers, and where `rewarp check --full` finds it with its data.
add_library(oracle_main OBJECT main.cpp)
rewarp_source_target(oracle_main)
target_link_libraries(oracle_main PUBLIC rewarp_oracle)
add_executable(oracle)
add_executable(oracle-full)
target_link_libraries(oracle PRIVATE oracle_main)
target_link_libraries(oracle-full PRIVATE oracle_main)
set_target_properties(oracle PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set_target_properties(oracle-full PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rewarp/probes)

file(GLOB data CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/compiler/oracle/*.cases ${PROJECT_SOURCE_DIR}/tests/compiler/oracle/*.bits)
set(installed ${PROJECT_BINARY_DIR}/share/rewarp/oracle)
add_custom_command(OUTPUT data.stamp DEPENDS ${data} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -E rm -rf ${installed}
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${installed}
                   COMMAND ${CMAKE_COMMAND} -E copy ${data} ${installed}
                   COMMAND ${CMAKE_COMMAND} -E touch data.stamp)
add_custom_target(oracle_data DEPENDS data.stamp)
add_dependencies(oracle-full oracle_data)
