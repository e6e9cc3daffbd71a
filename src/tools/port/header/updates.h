// Any atomic operation, as a loop of compare-and-swap. PCIe carries only that, exchange and integer addition, and a
// Radeon silently drops the others on managed and pinned memory.
// Needs: base
#ifdef __HIPCC__
namespace rewarp {

// Stores next(old, value), and returns old.
template <int Order = __ATOMIC_RELAXED, class T, class Next>
REWARP_DEVICE T updateAtomically(T* address, typename Given<T>::Type value, Next next) {
  struct alignas(sizeof(T)) Bits {
    char bytes[sizeof(T)];
  } seen, wanted;
  Bits* place = reinterpret_cast<Bits*>(address);
  __atomic_load(place, &seen, __ATOMIC_RELAXED);
  do {
    wanted = bitCast<Bits>(T(next(bitCast<T>(seen), value)));
  } while (!__atomic_compare_exchange(place, &seen, &wanted, false, Order, __ATOMIC_RELAXED));
  return bitCast<T>(seen);
}

}  // namespace rewarp
#endif
