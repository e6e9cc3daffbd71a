// What std::call_once needs from libstdc++. MinGW's own copy uses GCC's emulated thread-local storage, which is slow
// and does not link with the native kind that clang generates.
#include <mutex>

namespace std {

__thread void* __once_callable;
__thread void (*__once_call)();

extern "C" void __once_proxy() { __once_call(); }

}  // namespace std
