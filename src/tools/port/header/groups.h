// Cooperative groups over warps of 32 lanes, with the collectives that HIP's lack.
// Needs: warp
// Replaces: cooperative_groups
#ifdef __HIPCC__
namespace rewarp_cooperative_groups {

// A group whose kind is known only at run time.
class thread_group {
 public:
  enum Kind { kLanes, kWarps, kBlock, kGrid };
  struct Warps {
    unsigned arrivals;
    unsigned long long slots[32][4];
  };

  REWARP_DEVICE thread_group(Kind kind, unsigned long long size, unsigned long long rank, unsigned lanes = ~0u,
                             Warps* warps = nullptr)
      : kind_(kind), lanes_(lanes), size_(size), rank_(rank), warps_(warps) {}
  REWARP_DEVICE unsigned long long size() const { return size_; }
  REWARP_DEVICE unsigned long long num_threads() const { return size_; }
  REWARP_DEVICE unsigned long long thread_rank() const { return rank_; }
  REWARP_DEVICE unsigned lanes() const { return lanes_; }
  REWARP_DEVICE void sync() const {
    if (kind_ == kLanes) rewarp_syncwarp();
    if (kind_ == kWarps) syncWarps();
    if (kind_ == kBlock) __syncthreads();
    if (kind_ == kGrid) __ockl_grid_sync();
  }

 protected:
  REWARP_DEVICE void syncWarps() const {
    const unsigned count = size_ / 32;
    __threadfence_block();
    const unsigned ticket = rewarp::readLane(rewarp::lane() == 0 ? atomicAdd(&warps_->arrivals, 1u) : 0, 0);
    const unsigned target = (ticket / count + 1) * count;
    while (int(__atomic_load_n(&warps_->arrivals, __ATOMIC_RELAXED) - target) < 0) __builtin_amdgcn_s_sleep(1);
    __threadfence_block();
  }

  Kind kind_;
  unsigned lanes_;
  unsigned long long size_, rank_;
  Warps* warps_;
};

class thread_block : public thread_group {
 public:
  struct arrival_token {};
  REWARP_DEVICE thread_block() : thread_group(kBlock, size(), thread_rank()) {}
  static REWARP_DEVICE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  static REWARP_DEVICE unsigned num_threads() { return size(); }
  static REWARP_DEVICE unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  static REWARP_DEVICE dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
  static REWARP_DEVICE dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
  static REWARP_DEVICE dim3 dim_threads() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
  static REWARP_DEVICE dim3 group_dim() { return dim_threads(); }
  static REWARP_DEVICE void sync() { __syncthreads(); }
  static REWARP_DEVICE arrival_token barrier_arrive() { return {}; }
  static REWARP_DEVICE void barrier_wait(arrival_token&&) { __syncthreads(); }
};

class grid_group : public thread_group {
 public:
  REWARP_DEVICE grid_group()
      : thread_group(kGrid, num_blocks() * thread_block::size(),
                     block_rank() * thread_block::size() + thread_block::thread_rank()) {}
  static REWARP_DEVICE unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
  static REWARP_DEVICE unsigned long long block_rank() {
    return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  }
  static REWARP_DEVICE dim3 block_index() { return thread_block::group_index(); }
  static REWARP_DEVICE dim3 dim_blocks() { return dim3(gridDim.x, gridDim.y, gridDim.z); }
  static REWARP_DEVICE dim3 group_dim() { return dim_blocks(); }
  static REWARP_DEVICE bool is_valid() { return __ockl_grid_is_valid(); }
  static REWARP_DEVICE void sync() { __ockl_grid_sync(); }
};

// Any set of lanes of one warp.
class coalesced_group : public thread_group {
 public:
  REWARP_DEVICE explicit coalesced_group(unsigned lanes, unsigned metaRank = 0, unsigned metaSize = 1)
      : thread_group(kLanes, __popc(lanes), __popc(lanes & rewarp::lanesBelow()), lanes),
        metaRank_(metaRank),
        metaSize_(metaSize) {}
  REWARP_DEVICE unsigned size() const { return size_; }
  REWARP_DEVICE unsigned num_threads() const { return size_; }
  REWARP_DEVICE unsigned thread_rank() const { return rank_; }
  REWARP_DEVICE unsigned meta_group_rank() const { return metaRank_; }
  REWARP_DEVICE unsigned meta_group_size() const { return metaSize_; }
  REWARP_DEVICE void sync() const { rewarp_syncwarp(); }

  template <class T>
  REWARP_DEVICE T shfl(T value, unsigned rank) const {
    return rewarp::readLane(value, laneOf(rank % size()));
  }
  template <class T>
  REWARP_DEVICE T shfl_up(T value, unsigned delta) const {
    return shfl(value, delta <= thread_rank() ? thread_rank() - delta : thread_rank());
  }
  template <class T>
  REWARP_DEVICE T shfl_down(T value, unsigned delta) const {
    return shfl(value, delta < size() - thread_rank() ? thread_rank() + delta : thread_rank());
  }
  REWARP_DEVICE int any(int predicate) const { return rewarp_any_sync(lanes_, predicate); }
  REWARP_DEVICE int all(int predicate) const { return rewarp_all_sync(lanes_, predicate); }
  REWARP_DEVICE unsigned ballot(int predicate) const { return byRank(rewarp_ballot(predicate)); }
  template <class T>
  REWARP_DEVICE unsigned match_any(T value) const {
    return byRank(rewarp_match_any_sync(lanes_, value));
  }
  template <class T>
  REWARP_DEVICE unsigned match_all(T value, int& allSame) const {
    return byRank(rewarp_match_all_sync(lanes_, value, &allSame));
  }

 protected:
  REWARP_DEVICE bool adjacent() const { return ((lanes_ + (lanes_ & -lanes_)) & lanes_) == 0; }
  REWARP_DEVICE unsigned laneOf(unsigned rank) const {
    if (adjacent()) return __builtin_ctz(lanes_) + rank;
    unsigned lanes = lanes_;
    while (rank--) lanes &= lanes - 1;
    return __builtin_ctz(lanes);
  }
  REWARP_DEVICE unsigned byRank(unsigned votes) const {
    if (adjacent()) return (votes & lanes_) >> __builtin_ctz(lanes_);
    unsigned packed = 0;
    for (unsigned lanes = lanes_, bit = 1; lanes != 0; lanes &= lanes - 1, bit *= 2) {
      if (votes & lanes & -lanes) packed |= bit;
    }
    return packed;
  }

  unsigned metaRank_, metaSize_;
};

template <unsigned Size, bool InOneWarp = (Size <= 32)>
class Tile;

template <unsigned Size>
class Tile<Size, true> : public coalesced_group {
 public:
  REWARP_DEVICE explicit Tile(const thread_group& parent)
      : coalesced_group(~0u >> (32 - Size) << (rewarp::lane() & -Size), parent.thread_rank() / Size,
                        (parent.size() + Size - 1) / Size) {}
  static constexpr REWARP_DEVICE unsigned size() { return Size; }
  static constexpr REWARP_DEVICE unsigned num_threads() { return Size; }
  static REWARP_DEVICE unsigned thread_rank() { return rewarp::lane() % Size; }

  template <class T>
  REWARP_DEVICE T shfl(T value, int rank) const {
    return rewarp_shfl(value, rank, Size);
  }
  template <class T>
  REWARP_DEVICE T shfl_up(T value, unsigned delta) const {
    return rewarp_shfl_up(value, delta, Size);
  }
  template <class T>
  REWARP_DEVICE T shfl_down(T value, unsigned delta) const {
    return rewarp_shfl_down(value, delta, Size);
  }
  template <class T>
  REWARP_DEVICE T shfl_xor(T value, unsigned flip) const {
    return rewarp_shfl_xor(value, flip, Size);
  }
};

// Several warps, which meet in shared memory. The whole block must make these tiles together.
template <unsigned Size>
class Tile<Size, false> : public thread_group {
 public:
  REWARP_DEVICE explicit Tile(const thread_block&) : thread_group(kWarps, Size, thread_rank()) {
    __shared__ Warps warps[1024 / Size];
    warps_ = &warps[meta_group_rank()];
    __syncthreads();
    warps_->arrivals = 0;
    __syncthreads();
  }
  static constexpr REWARP_DEVICE unsigned size() { return Size; }
  static constexpr REWARP_DEVICE unsigned num_threads() { return Size; }
  static REWARP_DEVICE unsigned thread_rank() { return thread_block::thread_rank() % Size; }
  static REWARP_DEVICE unsigned meta_group_rank() { return thread_block::thread_rank() / Size; }
  static REWARP_DEVICE unsigned meta_group_size() { return (thread_block::size() + Size - 1) / Size; }
  REWARP_DEVICE void sync() const { syncWarps(); }

  // Combines `value`, which is the same throughout each warp, over the warps from `first` to `last`.
  template <class T, class Combine>
  REWARP_DEVICE T acrossWarps(T value, Combine combine, unsigned first = 0, unsigned last = Size / 32 - 1) const {
    static_assert(sizeof(T) <= sizeof warps_->slots[0], "the value is too large");
    *reinterpret_cast<T*>(warps_->slots[thread_rank() / 32]) = value;
    sync();
    value = *reinterpret_cast<T*>(warps_->slots[first]);
    while (first++ < last) value = combine(value, *reinterpret_cast<T*>(warps_->slots[first]));
    sync();
    return value;
  }
  template <class T>
  REWARP_DEVICE T shfl(T value, unsigned rank) const {
    return acrossWarps(rewarp::readLane(value, rank), [](T a, T) { return a; }, rank % Size / 32, 0);
  }
  REWARP_DEVICE int any(int predicate) const {
    return acrossWarps(rewarp_any(predicate), [](int a, int b) { return a | b; });
  }
  REWARP_DEVICE int all(int predicate) const { return !any(!predicate); }
};

template <unsigned Size, class Parent = void>
struct thread_block_tile : Tile<Size> {
  REWARP_DEVICE thread_block_tile(const Tile<Size>& tile) : Tile<Size>(tile) {}
};
template <unsigned MaxThreads = 1024>
struct block_tile_memory {};

REWARP_DEVICE thread_block this_thread_block() { return {}; }
template <unsigned MaxThreads>
REWARP_DEVICE thread_block this_thread_block(block_tile_memory<MaxThreads>&) {
  return {};
}
REWARP_DEVICE grid_group this_grid() { return {}; }
REWARP_DEVICE coalesced_group coalesced_threads() { return coalesced_group(rewarp_activemask()); }
template <unsigned Size, class Parent>
REWARP_DEVICE thread_block_tile<Size> tiled_partition(const Parent& parent) {
  return Tile<Size>(parent);
}
REWARP_DEVICE thread_block_tile<1> this_thread() { return Tile<1>(this_thread_block()); }
REWARP_DEVICE coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
  const unsigned tile = parent.thread_rank() / size;
  return coalesced_group(rewarp_match_any_sync(parent.lanes(), tile), tile, (parent.size() + size - 1) / size);
}
template <class Label>
REWARP_DEVICE coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
  const unsigned lanes = rewarp_match_any_sync(parent.lanes(), label);
  const unsigned leaders = rewarp_ballot_sync(parent.lanes(), (lanes & rewarp::lanesBelow()) == 0);
  return coalesced_group(lanes, __popc(leaders & ((lanes & -lanes) - 1)), __popc(leaders));
}
REWARP_DEVICE coalesced_group binary_partition(const coalesced_group& parent, bool predicate) {
  const unsigned lanes = rewarp_ballot_sync(parent.lanes(), predicate);
  return coalesced_group(predicate ? lanes : parent.lanes() & ~lanes, predicate, 2);
}

template <class Group>
REWARP_DEVICE void sync(const Group& group) {
  group.sync();
}
template <class Group>
REWARP_DEVICE void wait(const Group& group) {
  group.sync();
}
template <unsigned Stages, class Group>
REWARP_DEVICE void wait_prior(const Group& group) {
  group.sync();
}
template <class Group, class T>
REWARP_DEVICE void memcpy_async(const Group& group, T* to, const T* from, size_t bytes) {
  for (size_t i = group.thread_rank(); i < bytes; i += group.size()) ((char*)to)[i] = ((const char*)from)[i];
}
template <class Group, class T>
REWARP_DEVICE void memcpy_async(const Group& group, T* to, size_t toCount, const T* from, size_t fromCount) {
  for (size_t i = group.thread_rank(); i < toCount && i < fromCount; i += group.size()) to[i] = from[i];
}

#define REWARP_COMBINER(name, combined)                             \
  template <class T>                                                \
  struct name {                                                     \
    REWARP_DEVICE T operator()(T a, T b) const { return combined; } \
  };
REWARP_COMBINER(plus, a + b)
REWARP_COMBINER(less, b < a ? b : a)
REWARP_COMBINER(greater, a < b ? b : a)
REWARP_COMBINER(bit_and, a& b)
REWARP_COMBINER(bit_or, a | b)
REWARP_COMBINER(bit_xor, a ^ b)
#undef REWARP_COMBINER

template <class T, class Combine>
REWARP_DEVICE T reduce(const coalesced_group& group, T value, Combine combine) {
  return rewarp::reduceLanes(group.lanes(), value, combine);
}
template <unsigned Size, class T, class Combine>
REWARP_DEVICE T reduce(const Tile<Size, false>& group, T value, Combine combine) {
  return group.acrossWarps(rewarp::reduceLanes(~0u, value, combine), combine);
}
template <class T, class Combine = plus<T>>
REWARP_DEVICE T inclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  for (unsigned delta = 1; delta < group.size(); delta *= 2) {
    const T earlier = group.shfl_up(value, delta);
    if (delta <= group.thread_rank()) value = combine(earlier, value);
  }
  return value;
}
template <class T, class Combine = plus<T>>
REWARP_DEVICE T exclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
  value = group.shfl_up(inclusive_scan(group, value, combine), 1);
  return group.thread_rank() == 0 ? T{} : value;
}
template <class Group, class Function, class... Arguments>
REWARP_DEVICE void invoke_one(const Group& group, Function&& function, Arguments&&... arguments) {
  if (group.thread_rank() == 0) function(static_cast<Arguments&&>(arguments)...);
}

}  // namespace rewarp_cooperative_groups
#endif
