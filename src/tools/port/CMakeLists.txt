find_path(DTL_INCLUDE_DIR dtl/dtl.hpp REQUIRED)

# The name table and the sections of the support header are compiled in, so that the porter needs no other file.
file(GLOB resources CONFIGURE_DEPENDS header/* names/table.txt names/headers.txt)
add_custom_command(
  OUTPUT resources.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${resources}" -DOUTPUT=resources.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${resources} embed.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /hipify/)
rewarp_library(port SOURCES ${sources} ${CMAKE_CURRENT_BINARY_DIR}/resources.cpp LINK rewarp_ptx rewarp_ir rewarp_support)
target_include_directories(rewarp_port SYSTEM PRIVATE ${DTL_INCLUDE_DIR})

# Most of the porter runs once for each file or less, and compiles in half the time like this.
file(GLOB cold project/*.cpp ptx/*.cpp hipify/*.cpp)
list(FILTER cold EXCLUDE REGEX /diff.cpp$)
set_source_files_properties(${cold} sections.cpp rules/assembly.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(WIN32)
  return()
endif()

add_executable(hipify-perl hipify/main.cpp)
rewarp_source_target(hipify-perl)
target_link_libraries(hipify-perl PRIVATE rewarp_port)
target_compile_definitions(hipify-perl PRIVATE REWARP_VERSION="${PROJECT_VERSION}")
set_target_properties(hipify-perl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/hipify)
add_custom_command(TARGET hipify-perl POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink hipify-perl $<TARGET_FILE_DIR:hipify-perl>/hipify-clang)
