// Barriers that also count. HIP's read what every wave of the block has written, even one that has exited.
// Needs: barriers
// Keeps: __syncthreads_{count,and,or}
#ifdef __HIPCC__
REWARP_DEVICE REWARP_PREFERRED int __syncthreads_count(int predicate) {
  __shared__ int total;
  // Any thread may have exited, so all clear the total, and each wave's first remaining lane adds to it.
  total = 0;
  __syncthreads();
  const int inWave = __builtin_popcountll(__ballot(predicate));
  if (int(__lane_id()) == __builtin_ctzll(__ballot(1))) atomicAdd(&total, inWave);
  __syncthreads();
  const int result = total;
  __syncthreads();
  return result;
}
REWARP_DEVICE REWARP_PREFERRED int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
REWARP_DEVICE REWARP_PREFERRED int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
#endif
