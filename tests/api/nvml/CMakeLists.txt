rewarp_python_test(nvml)
