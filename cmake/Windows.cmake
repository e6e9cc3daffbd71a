# What a build for Windows does differently. Everything is linked statically, so that it needs only Windows' own DLLs.

set(CMAKE_C_VISIBILITY_PRESET default)
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_VISIBILITY_INLINES_HIDDEN OFF)

# A target with the property REWARP_32_BIT is built for 32-bit programs.
foreach(machine x86_64 i686)
  set(is_32_bit $<BOOL:$<TARGET_PROPERTY:REWARP_32_BIT>>)
  set(chosen $<IF:$<STREQUAL:${machine},i686>,${is_32_bit},$<NOT:${is_32_bit}>>)
  set(triple ${machine}-w64-mingw32)
  # Left to itself, clang may pick MinGW's other C++ library, which has no threads.
  execute_process(COMMAND ${triple}-g++-posix -print-libgcc-file-name OUTPUT_VARIABLE libgcc COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(GET libgcc PARENT_PATH gcc)
  add_compile_options("$<${chosen}:--target=${triple};-isystem${gcc}/include/c++;-isystem${gcc}/include/c++/${triple}>")
  add_link_options("$<${chosen}:--target=${triple};-L${gcc}>")
endforeach()
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-nostdinc++> -Wno-deprecated-declarations)
add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOMINMAX NOGDI _USE_MATH_DEFINES)
add_link_options(-fuse-ld=lld -static -pthread $<$<CONFIG:Release>:-s>)

# The system's header-only libraries, without its C library's headers.
set(borrowed ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${borrowed})
foreach(name fmt nlohmann CLI dtl oneapi xxhash.h archive.h archive_entry.h)
  file(CREATE_LINK /usr/include/${name} ${borrowed}/${name} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT ${borrowed}/elf.h CONTENT "#include \"/usr/include/elf.h\"\n")
file(CONFIGURE OUTPUT ${borrowed}/bits/auxv.h CONTENT "")
include_directories(SYSTEM ${borrowed})
foreach(library FMT XXHASH CLI11 DTL ARCHIVE)
  set(${library}_INCLUDE_DIR ${borrowed})
endforeach()

# Debian has neither of these for MinGW, so scripts/bootstrap.sh fetches their sources.
set(sources ${PROJECT_SOURCE_DIR}/.deps/codecs)
add_library(codecs STATIC ${sources}/zstd/zstd.c ${sources}/lz4libs/lz4.c)
target_include_directories(codecs SYSTEM PUBLIC ${sources}/zstd ${sources}/lz4libs)
target_compile_definitions(codecs PRIVATE ZSTD_NO_INLINE DYNAMIC_BMI2=0)
set(ZSTD_ARCHIVE codecs)
set(LZ4_ARCHIVE codecs)

file(CONFIGURE OUTPUT headers.cpp CONTENT "")
add_library(common_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
target_precompile_headers(common_headers PRIVATE ${CMAKE_CURRENT_LIST_DIR}/precompiled/common_headers.h
                          <nlohmann/json.hpp>)
target_compile_options(common_headers PRIVATE "SHELL:-Xclang -fno-pch-timestamp")

# Code that runs for microseconds, or beside a large computation, is not worth the time to optimise.
function(rewarp_windows_target target)
  get_target_property(is_32_bit ${target} REWARP_32_BIT)
  if(NOT is_32_bit)
    target_precompile_headers(${target} REUSE_FROM common_headers)
    # The headers are the same at every level of optimisation, though clang would not believe it.
    target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-validate-pch")
  endif()
  if(target MATCHES "^(rewarp|rewarp_port|.*oracle.*|.*_probe|cu..+_objects|nvml_objects)$" AND NOT target STREQUAL cuda_objects)
    target_compile_options(${target} PRIVATE -O0)
  endif()
endfunction()

# Makes `target` the file `name` in lib/rewarp, or in its x86 if it is 32-bit.
function(rewarp_windows_file target name)
  get_target_property(is_32_bit ${target} REWARP_32_BIT)
  set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  if(is_32_bit)
    string(APPEND folder /x86)
  endif()
  cmake_path(GET name STEM stem)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${stem} ARCHIVE_OUTPUT_NAME ${target}
                        RUNTIME_OUTPUT_DIRECTORY ${folder} LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()
