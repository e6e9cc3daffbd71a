// The atomics, barriers and pipelines of CUDA's C++ library. Copies are done by the time that they return.
// Needs: votes
// Replaces: cuda::thread_scope{,_system,_device,_block,_thread} cuda::{atomic,atomic_ref,atomic_thread_fence,barrier}
// Replaces: cuda::memory_order{,_relaxed,_consume,_acquire,_release,_acq_rel,_seq_cst} cuda::std::atomic{,_ref}
// Replaces: cuda::{aligned_size_t,memcpy_async,make_pipeline} cuda::pipeline{,_role,_shared_state,_consumer_wait_prior}
// Replaces: cuda::std::identity cuda::{minimum,maximum,ceil_div}
#include <atomic>
#include <utility>

namespace rewarp_cuda {

enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread };
using std::memory_order;
using std::memory_order_acq_rel;
using std::memory_order_acquire;
using std::memory_order_consume;
using std::memory_order_relaxed;
using std::memory_order_release;
using std::memory_order_seq_cst;

// A temporary comes back by value, since rocThrust keeps the result beyond the call.
struct identity {
  template <class T>
  constexpr T operator()(T&& value) const {
    return static_cast<T&&>(value);
  }
};
template <class = void>
struct minimum {
  template <class A, class B>
  constexpr auto operator()(A a, B b) const {
    return b < a ? b : a;
  }
};
template <class = void>
struct maximum {
  template <class A, class B>
  constexpr auto operator()(A a, B b) const {
    return a < b ? b : a;
  }
};
template <class A, class B>
constexpr auto ceil_div(A a, B b) {
  return a / b + (a % b != 0);
}

#ifdef __HIPCC__
#define REWARP_ANYWHERE __host__ __device__ __forceinline__

REWARP_ANYWHERE void atomic_thread_fence(memory_order, thread_scope = thread_scope_system) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

// Every scope is widened to the system. `Storage` is the value or a reference to it.
template <class T, class Storage>
class AtomicOperations {
 public:
  AtomicOperations() = default;
  REWARP_ANYWHERE constexpr AtomicOperations(Storage value) : value_(value) {}

  REWARP_ANYWHERE T load(memory_order order = memory_order_seq_cst) const {
    T value;
    __atomic_load(address(), &value, int(order));
    return value;
  }
  REWARP_ANYWHERE void store(T value, memory_order order = memory_order_seq_cst) const {
    __atomic_store(address(), &value, int(order));
  }
  REWARP_ANYWHERE T exchange(T value, memory_order order = memory_order_seq_cst) const {
    return update(order, [&](T) { return value; });
  }
  REWARP_ANYWHERE bool compare_exchange_strong(T& expected, T desired, memory_order = memory_order_seq_cst,
                                               memory_order = memory_order_seq_cst) const {
    return __atomic_compare_exchange(address(), &expected, &desired, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  }
  template <class... Orders>
  REWARP_ANYWHERE bool compare_exchange_weak(T& expected, T desired, Orders... orders) const {
    return compare_exchange_strong(expected, desired, orders...);
  }
#define REWARP_FETCH(name, symbol, changed)                                                    \
  REWARP_ANYWHERE T fetch_##name(T operand, memory_order order = memory_order_seq_cst) const { \
    return update(order, [&](T old) { return T(changed); });                                   \
  }                                                                                            \
  REWARP_ANYWHERE T operator symbol(T operand) const {                                         \
    T old = fetch_##name(operand);                                                             \
    return old symbol operand;                                                                 \
  }
  REWARP_FETCH(add, +=, old + operand)
  REWARP_FETCH(sub, -=, old - operand)
  REWARP_FETCH(and, &=, old& operand)
  REWARP_FETCH(or, |=, old | operand)
  REWARP_FETCH(xor, ^=, old ^ operand)
#undef REWARP_FETCH
  REWARP_ANYWHERE T fetch_min(T operand, memory_order order = memory_order_seq_cst) const {
    return update(order, [&](T old) { return operand < old ? operand : old; });
  }
  REWARP_ANYWHERE T fetch_max(T operand, memory_order order = memory_order_seq_cst) const {
    return update(order, [&](T old) { return old < operand ? operand : old; });
  }
  REWARP_ANYWHERE T operator++() const { return *this += 1; }
  REWARP_ANYWHERE T operator--() const { return *this -= 1; }
  REWARP_ANYWHERE T operator++(int) const { return fetch_add(1); }
  REWARP_ANYWHERE T operator--(int) const { return fetch_sub(1); }
  REWARP_ANYWHERE operator T() const { return load(); }
  REWARP_ANYWHERE T operator=(T value) const { return store(value), value; }

 private:
  REWARP_ANYWHERE T* address() const { return const_cast<T*>(&value_); }
  template <class Change>
  REWARP_ANYWHERE T update(memory_order order, Change change) const {
    T old = load(memory_order_relaxed);
    for (T next = change(old);
         !__atomic_compare_exchange(address(), &old, &next, false, int(order), __ATOMIC_RELAXED);) {
      next = change(old);
    }
    return old;
  }

  Storage value_;
};
#undef REWARP_ANYWHERE

template <class T, thread_scope = thread_scope_system>
using atomic = AtomicOperations<T, T>;
template <class T, thread_scope = thread_scope_system>
using atomic_ref = AtomicOperations<T, T&>;

REWARP_DEVICE unsigned long long count(unsigned long long* counter, unsigned long long arrivals) {
  return __atomic_fetch_add(counter, arrivals, __ATOMIC_ACQ_REL);
}
REWARP_DEVICE void awaitCount(const unsigned long long* counter, unsigned long long target) {
  while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) < target) __builtin_amdgcn_s_sleep(1);
}

template <thread_scope>
class barrier {
 public:
  using arrival_token = unsigned long long;
  friend REWARP_DEVICE void init(barrier* self, size_t threads) { self->arrivals_ = 0, self->threads_ = threads; }
  REWARP_DEVICE arrival_token arrive(size_t arrivals = 1) {
    return (count(&arrivals_, arrivals) / threads_ + 1) * threads_;
  }
  REWARP_DEVICE void wait(arrival_token&& token) const { awaitCount(&arrivals_, token); }
  REWARP_DEVICE void arrive_and_wait() { wait(arrive()); }

 private:
  unsigned long long arrivals_;
  unsigned threads_;
};

enum class pipeline_role { producer, consumer };

template <thread_scope, unsigned char Stages>
struct pipeline_shared_state {
  unsigned long long committed[Stages], released[Stages];
};

// The counters of a stage only grow: each use of the stage adds one for every producer or consumer.
template <thread_scope Scope>
struct pipeline {
  unsigned long long *committed, *released;
  unsigned stages, producers, consumers, head, tail;

  REWARP_DEVICE void producer_acquire() { awaitCount(&released[head % stages], head / stages * consumers); }
  REWARP_DEVICE void producer_commit() { count(&committed[head++ % stages], 1); }
  REWARP_DEVICE void consumer_wait() { awaitCount(&committed[tail % stages], (tail / stages + 1) * producers); }
  REWARP_DEVICE void consumer_release() { count(&released[tail++ % stages], 1); }
};
template <>
struct pipeline<thread_scope_thread> {
  REWARP_DEVICE void producer_acquire() {}
  REWARP_DEVICE void producer_commit() {}
  REWARP_DEVICE void consumer_wait() {}
  REWARP_DEVICE void consumer_release() {}
};

REWARP_DEVICE pipeline<thread_scope_thread> make_pipeline() { return {}; }
template <class Group, thread_scope Scope, unsigned char Stages>
REWARP_DEVICE pipeline<Scope> make_pipeline(const Group& group, pipeline_shared_state<Scope, Stages>* state) {
  if (group.thread_rank() == 0) *state = {};
  group.sync();
  return {state->committed, state->released, Stages, unsigned(group.size()), unsigned(group.size()), 0, 0};
}
template <class Group, thread_scope Scope, unsigned char Stages>
REWARP_DEVICE pipeline<Scope> make_pipeline(const Group& group, pipeline_shared_state<Scope, Stages>* state,
                                            pipeline_role role) {
  pipeline<Scope> made = make_pipeline(group, state);
  made.producers = __syncthreads_count(role == pipeline_role::producer);
  made.consumers -= made.producers;
  return made;
}
template <unsigned char Prior>
REWARP_DEVICE void pipeline_consumer_wait_prior(pipeline<thread_scope_thread>&) {}

template <size_t Alignment>
struct aligned_size_t {
  size_t value;
  constexpr explicit aligned_size_t(size_t bytes) : value(bytes) {}
  constexpr operator size_t() const { return value; }
};

template <class Signal>
REWARP_DEVICE void memcpy_async(void* to, const void* from, size_t bytes, Signal&) {
  __builtin_memcpy(to, from, bytes);
}
template <class Group, class Signal>
REWARP_DEVICE void memcpy_async(const Group& group, void* to, const void* from, size_t bytes, Signal&) {
  for (size_t i = group.thread_rank(); i < bytes; i += group.size()) ((char*)to)[i] = ((const char*)from)[i];
}
#endif

}  // namespace rewarp_cuda
