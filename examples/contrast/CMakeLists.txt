cmake_minimum_required(VERSION 3.21)
project(contrast LANGUAGES CXX CUDA)

find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_ARCHITECTURES 80)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_STANDARD 17)

add_executable(contrast main.cpp stretch.cu)
set_target_properties(contrast PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_compile_options(contrast PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_link_libraries(contrast PRIVATE CUDA::cudart)
