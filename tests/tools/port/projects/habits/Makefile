NVCC = nvcc

habits: main.o per_thread.o failing.o
	$(NVCC) $^ -o $@
main.o: main.cu order.h numbers.cuh
	$(NVCC) -c main.cu
per_thread.o: per_thread.cu
	$(NVCC) --default-stream per-thread -c per_thread.cu
failing.o: failing.c
	$(NVCC) -c failing.c
