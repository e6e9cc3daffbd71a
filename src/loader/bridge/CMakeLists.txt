# The driver for 32-bit Windows programs. HIP is 64-bit only, so it passes their calls to a 64-bit process.
if(NOT WIN32)
  return()
endif()

add_library(driver32 SHARED connection.cpp forward.cpp launch.cpp memory.cpp module.cpp
            ../../support/windows/descriptor.cpp ../../support/windows/system.cpp)
add_library(nvapi32 MODULE nvapi.cpp)
set_target_properties(driver32 nvapi32 PROPERTIES REWARP_32_BIT ON)
rewarp_source_target(driver32)
rewarp_source_target(nvapi32)
rewarp_windows_file(driver32 nvcuda.dll)
rewarp_windows_file(nvapi32 nvapi.dll)
# NVIDIA's names lack the size of the arguments.
target_link_options(driver32 PRIVATE LINKER:--kill-at)
target_link_options(nvapi32 PRIVATE LINKER:--enable-stdcall-fixup)
target_link_libraries(nvapi32 PRIVATE driver32)

add_executable(rewarp-host host.cpp)
rewarp_source_target(rewarp-host)
rewarp_windows_file(rewarp-host rewarp-host.exe)
target_link_libraries(rewarp-host PRIVATE rewarp_support cuda_headers libcuda_so_1)
