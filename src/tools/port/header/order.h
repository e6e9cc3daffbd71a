// For an argument in a function for both sides: a lambda that gives its value. The host, where GCC begins with the last
// argument, computes that at once. The device computes it when the lambda is called, in the argument's own place.
// Needs: base
#ifdef __HIP_DEVICE_COMPILE__
#define REWARP_EARLY_ON_HOST(...) [&] { return __VA_ARGS__; }
#else
#define REWARP_EARLY_ON_HOST(...) [rewarpValue = __VA_ARGS__] { return rewarpValue; }
#endif
