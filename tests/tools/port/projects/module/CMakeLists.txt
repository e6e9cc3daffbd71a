cmake_minimum_required(VERSION 3.21)
project(module LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)

add_custom_command(OUTPUT square.fatbin DEPENDS square.cu
                   COMMAND ${CMAKE_CUDA_COMPILER} -fatbin ${CMAKE_CURRENT_SOURCE_DIR}/square.cu -o square.fatbin)
add_executable(module main.cpp square.fatbin)
target_compile_features(module PRIVATE cxx_std_17 cuda_std_17)
target_link_libraries(module PRIVATE CUDA::cuda_driver)
