// Barriers and fences that loads cannot pass. LLVM moves a load past HIP's own, into a later branch that uses its
// value, unless something on the way may store.
// Needs: preference
// Keeps: __syncthreads __threadfence{,_block,_system}
#ifdef __HIPCC__
REWARP_DEVICE void rewarp_finishLoads() { asm volatile("" ::: "memory"); }

REWARP_DEVICE REWARP_PREFERRED void __syncthreads() {
  rewarp_finishLoads();
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#define REWARP_FENCE(name, scope)                    \
  REWARP_DEVICE REWARP_PREFERRED void name() {       \
    rewarp_finishLoads();                            \
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, scope); \
  }
REWARP_FENCE(__threadfence_block, "workgroup")
REWARP_FENCE(__threadfence, "agent")
REWARP_FENCE(__threadfence_system, "")
#undef REWARP_FENCE

// rocPRIM's barrier for a wave. Its other barriers are the overloads above, since it is included after them.
#define __builtin_amdgcn_wave_barrier() (rewarp_finishLoads(), __builtin_amdgcn_wave_barrier())
#endif
