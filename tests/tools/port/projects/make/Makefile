CUDA_PATH ?= /usr/local/cuda-12.4
NVCC := $(CUDA_PATH)/bin/nvcc
NVCCFLAGS = -std=c++14 -gencode arch=compute_80,code=sm_80 -lineinfo -Xcompiler -Wall,-fPIC -rdc=true # for nvcc

tree: main.o tree.o
	$(NVCC) $(NVCCFLAGS) -o $@ $^ -L$(CUDA_PATH)/lib64 -lcudadevrt -lcudart

main.o: main.cpp
	$(CXX) -I$(CUDA_PATH)/include -c $<

%.o: %.cu
	$(NVCC) $(NVCCFLAGS) -c $< -o $@
