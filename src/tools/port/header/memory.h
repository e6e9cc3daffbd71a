// Address spaces, cache hints and pipelines.
// Needs: base
// Replaces: __ld{ca,cg,cs,lu,cv} __st{wb,cg,cs,wt} __is{Shared,Local,Global} __nanosleep
// Replaces: __cvta_generic_to_{shared,global} __cvta_{shared,global}_to_generic
// Replaces: __pipeline_{memcpy_async,commit,wait_prior}
#ifdef __HIPCC__
#define REWARP_SHARED __attribute__((address_space(3)))
REWARP_DEVICE size_t rewarp_cvta_generic_to_shared(const void* pointer) {
  return unsigned(size_t((const REWARP_SHARED void*)pointer));
}
REWARP_DEVICE void* rewarp_cvta_shared_to_generic(size_t address) { return (void*)(REWARP_SHARED void*)address; }
REWARP_DEVICE size_t rewarp_cvta_generic_to_global(const void* pointer) { return size_t(pointer); }
REWARP_DEVICE void* rewarp_cvta_global_to_generic(size_t address) { return (void*)address; }
REWARP_DEVICE unsigned rewarp_isShared(const void* pointer) {
  return __builtin_amdgcn_is_shared((const __attribute__((address_space(0))) void*)pointer);
}
REWARP_DEVICE unsigned rewarp_isLocal(const void* pointer) {
  return __builtin_amdgcn_is_private((const __attribute__((address_space(0))) void*)pointer);
}
REWARP_DEVICE unsigned rewarp_isGlobal(const void* pointer) {
  return !rewarp_isShared(pointer) && !rewarp_isLocal(pointer);
}

template <class T>
REWARP_DEVICE T rewarp_ldca(const T* from) {
  return *from;
}
// Programs rely on these loads to see what other blocks wrote.
template <class T>
REWARP_DEVICE T rewarp_ldcv(const T* from) {
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  return *from;
}
template <class T>
REWARP_DEVICE void rewarp_stwb(T* to, typename rewarp::Given<T>::Type value) {
  *to = value;
}
#define rewarp_ldcg rewarp_ldcv
#define rewarp_ldcs rewarp_ldca
#define rewarp_ldlu rewarp_ldca
#define rewarp_stcg rewarp_stwb
#define rewarp_stcs rewarp_stwb
#define rewarp_stwt rewarp_stwb

REWARP_DEVICE void rewarp_nanosleep(unsigned) { __builtin_amdgcn_s_sleep(1); }

// The copy is done when it returns, so there is nothing to wait for.
REWARP_DEVICE void rewarp_pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
  for (size_t i = 0; i < bytes; ++i) ((char*)to)[i] = i < bytes - zeros ? ((const char*)from)[i] : 0;
}
REWARP_DEVICE void rewarp_pipeline_commit() {}
REWARP_DEVICE void rewarp_pipeline_wait_prior(size_t) {}
#endif
