include flags.def

app: main.cu
	$(NVCC) $(FLAGS) main.cu -o app
