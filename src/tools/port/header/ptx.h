// Memory and registers for code that was translated from PTX.
// Needs: base
#ifdef __HIPCC__
namespace rewarp {

// PTX has no types in memory or in registers, so these go by bits.
template <class T>
REWARP_DEVICE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, __builtin_assume_aligned(from, sizeof(T)), sizeof value);
  return value;
}
template <class T>
REWARP_DEVICE void store(void* to, typename Given<T>::Type value) {
  __builtin_memcpy(__builtin_assume_aligned(to, sizeof(T)), &value, sizeof value);
}
template <class T>
REWARP_DEVICE void assign(T& to, unsigned long long bits) {
  to = (T)bits;
}
template <int Size, int Alignment>
struct alignas(Alignment) Bytes {
  char bytes[Size];
};

}  // namespace rewarp
#endif
