cmake_minimum_required(VERSION 3.25)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

project(Rewarp VERSION 0.1.0 LANGUAGES C CXX)

option(REWARP_TESTS "Build the tests" ON)
option(REWARP_WERROR "Treat warnings in src/ as errors" ON)
set(REWARP_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address or thread")

# The build folder is installed as it is, so it must hold no absolute search paths.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Targets)
include(Toolkits)
include(CudaPrograms)
include(Layers)

rewarp_add_subdirectories(src)
include(Install)
if(WIN32)
  if(REWARP_TESTS)
    add_subdirectory(tests/windows)
  endif()
  return()
endif()

add_subdirectory(examples)
add_subdirectory(bench)
if(REWARP_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  find_program(REWARP_PYTEST NAMES pytest pytest-3 HINTS ${PROJECT_SOURCE_DIR}/.deps/venv/bin REQUIRED)
  rewarp_add_subdirectories(tests)
endif()
