# Rewarp's own runtime, for where NVIDIA's cannot run: behind its stub for CUDA 13 on Windows, and in place of the one
# for 32-bit programs. The build for Linux exists only to be compared with NVIDIA's.
if(NOT WIN32 AND NOT REWARP_TESTS)
  return()
endif()

set(shared array.cpp call.cpp copy.cpp device.cpp launch.cpp memory.cpp registry.cpp)
set(include ${REWARP_DRIVER_HEADERS} ${REWARP_CUDA_ROOT}/include)

# runtime_library(TARGET SOURCES files... [OPTIONS words for the generator...])
function(runtime_library target)
  cmake_parse_arguments(ARG "" "" "SOURCES;OPTIONS" ${ARGN})
  file(GLOB_RECURSE inputs CONFIGURE_DEPENDS *.h *.txt ${REWARP_API_GENERATOR}/*.py)
  set(entries ${CMAKE_CURRENT_BINARY_DIR}/${target}_entries.cpp)
  add_custom_command(
    OUTPUT ${entries}
    COMMAND Python3::Interpreter -B ${REWARP_API_GENERATOR}/runtime.py --compiler ${CMAKE_CXX_COMPILER}
            --include ${include} --sources ${ARG_SOURCES} ${ARG_OPTIONS} --out ${entries}
    DEPENDS ${ARG_SOURCES} ${inputs}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Generating the entries of ${target}"
    VERBATIM)
  add_library(${target} SHARED ${ARG_SOURCES} ${entries})
  # Reading NVIDIA's headers takes longer than compiling these files, and the driver does all the work.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE -O0 -Wno-deprecated-declarations)
  set_source_files_properties(${entries} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -Wno-unused-parameter)
  target_include_directories(${target} SYSTEM PRIVATE ${include})
endfunction()

runtime_library(cudart SOURCES ${shared} graph.cpp hybrid.cpp properties.cpp texture.cpp
                OPTIONS --numbers ${PROJECT_SOURCE_DIR}/.deps/cupti/cupti_runtime_cbid.h)
rewarp_source_target(cudart)
rewarp_injected(cudart)
target_link_libraries(cudart PRIVATE rewarp_support)
if(NOT WIN32)
  set_target_properties(cudart PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME libcudart.so.13
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cudart)
  file(CONFIGURE OUTPUT exports.map CONTENT "libcudart.so.13 { global: cuda*; __cuda*; local: *; };\n")
  target_link_options(cudart PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  return()
endif()
rewarp_windows_file(cudart nvcudart_hybrid64.dll)

runtime_library(cudart32 SOURCES ${shared} x86/legacy.cpp x86/references.cpp x86/system.cpp)
set_target_properties(cudart32 PROPERTIES REWARP_32_BIT ON)
rewarp_source_target(cudart32)
rewarp_windows_file(cudart32 rewarp-cudart.dll)
