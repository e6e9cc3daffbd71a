# Finds HIP, for tests and benchmarks that run on the virtual Radeon. Rewarp itself builds without it.
# Sets REWARP_HIP_ROOT (false if there is none) and REWARP_SIM_GPUS.
include_guard(GLOBAL)

find_path(REWARP_HIP_ROOT include/hip/hip_runtime.h NO_DEFAULT_PATH
          PATHS ENV HIP_PATH ENV ROCM_PATH ${PROJECT_SOURCE_DIR}/.deps/hip /opt/rocm)
set(REWARP_SIM_GPUS gfx1030 gfx1100 gfx1200 gfx942 CACHE INTERNAL "The GPUs that the simulator executes")

# rewarp_hip_program(NAME GPU gfxNNNN SOURCES files... [OPTIONS flags...] [DEPENDS files...])
# The target NAME_hip, which has clang compile HIP source to the program NAME in the current build folder.
function(rewarp_hip_program name)
  cmake_parse_arguments(ARG "" "GPU" "SOURCES;OPTIONS;DEPENDS" ${ARGN})
  set(wave 32)
  if(ARG_GPU MATCHES "^gfx9")
    set(wave 64)
  endif()
  set(sources "")
  foreach(source IN LISTS ARG_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    list(APPEND sources ${source})
  endforeach()
  set(program ${CMAKE_CURRENT_BINARY_DIR}/${name})
  # HIP 6's headers need __AMDGCN_WAVEFRONT_SIZE, which clang 22 no longer defines.
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${REWARP_CLANG} --driver-mode=g++ -x hip -std=c++20 -O2 --offload-arch=${ARG_GPU}
            --rocm-path=${REWARP_HIP_ROOT} -Wno-macro-redefined -D__AMDGCN_WAVEFRONT_SIZE=${wave} ${ARG_OPTIONS}
            ${sources} -o ${program} -L${REWARP_HIP_ROOT}/lib -Wl,-rpath,${REWARP_HIP_ROOT}/lib -lamdhip64
    DEPENDS ${sources} ${ARG_DEPENDS}
    COMMENT "Building HIP program ${name}"
    VERBATIM)
  add_custom_target(${name}_hip ALL DEPENDS ${program})
endfunction()

# rewarp_hip_test(NAME COMMAND words... [ENVIRONMENT NAME=VALUE...])
# A test that needs HIP. Without HIP it is skipped, or fails if the variable CI is set when it runs.
function(rewarp_hip_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "COMMAND;ENVIRONMENT")
  if(REWARP_HIP_ROOT)
    add_test(NAME ${name} COMMAND ${ARG_COMMAND})
    list(APPEND ARG_ENVIRONMENT HIP_PATH=${REWARP_HIP_ROOT} REWARP_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache)
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS sim ENVIRONMENT "${ARG_ENVIRONMENT}")
  else()
    add_test(NAME ${name} COMMAND sh -c [[
      echo "HIP is not installed. Run scripts/install-hip.sh, then configure again."
      test -z "$CI" && exit 77]])
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS sim)
  endif()
endfunction()

if(NOT REWARP_HIP_ROOT)
  message(STATUS "HIP is not installed, so tests on the virtual Radeon will be skipped: run scripts/install-hip.sh")
endif()
