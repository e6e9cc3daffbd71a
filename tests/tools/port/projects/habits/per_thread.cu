void failWithPerThreadStreams() {
  cudaMemcpy(nullptr, nullptr, 4, cudaMemcpyDeviceToHost);
  cudaStreamSynchronize(nullptr);
}
