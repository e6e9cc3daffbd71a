#pragma once

__device__ inline int laneNumber() {
  int lane = 0;
  // clang-format off
  /* The line below is written twice,
     and this comment with it. */ asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  // clang-format on
  return lane;
}

__device__ inline T sumOfWarp(T value) {
  for (int flip = 16; flip > 0; flip /= 2) value += __shfl_xor_sync(~0u, value, flip);
  return value;
}
