# The toolchain file for packages. What it builds runs with glibc 2.28 or later, and it uses nothing of the system's:
# `scripts/bootstrap.sh portable` fetches it all.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH source)
set(REWARP_TOOLCHAIN ${source}/.deps/toolchain)
set(CMAKE_C_COMPILER ${REWARP_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${REWARP_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_PREFIX_PATH ${REWARP_TOOLCHAIN})
set(REWARP_CLANG ${source}/.deps/carried-linux/zig clang -isystem ${REWARP_TOOLCHAIN}/clang-include)

# This glibc keeps threads, dlopen and shared memory in libraries of their own.
foreach(language C CXX)
  set(CMAKE_${language}_STANDARD_LIBRARIES_INIT "-Wl,--as-needed -lpthread -ldl -lrt")
endforeach()
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-s -static-libstdc++ -static-libgcc")
endforeach()
