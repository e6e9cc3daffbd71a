__global__ void doNothing() {}
