#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

/// The host's side of what kernels ask of the runtime. A kernel that needs a service names its variable in
/// ir::Interface::variables, so the runtime can set each up when it is first named. devicelib/layout.h has the layouts.
namespace rewarp::ptx {

inline constexpr std::string_view kServicePrefix = "__rewarp_";

/// Pinned memory, one a context, prepared by `initializeRecords`. It takes printf's and assert's records.
inline constexpr std::string_view kRecordsVariable = "__rewarp_records";
/// Device memory for malloc, one a context: zeros, but for the first 8 bytes, which hold its size in bytes.
inline constexpr std::string_view kHeapVariable = "__rewarp_heap";
/// For a cooperative launch, `kGridWorkspaceBytes` of zeroed device memory that no other running launch uses.
/// For any other launch its address is zero.
inline constexpr std::string_view kGridWorkspaceVariable = "__rewarp_grid_workspace";
inline constexpr size_t kGridWorkspaceBytes = 64;
/// Pinned memory that no other running launch uses, laid out as in devicelib/children_layout.h.
inline constexpr std::string_view kChildrenVariable = "__rewarp_children";
/// Its "address" is the number of the launch within the context.
inline constexpr std::string_view kGridIdVariable = "__rewarp_grid_id";
/// What 32-bit addresses count from.
inline constexpr std::string_view kNarrowBaseVariable = "__rewarp_narrow_base";

/// Zeroed device memory, one a context: `kWideLocks` words, which make 128-bit atomics exclusive.
inline constexpr std::string_view kWideLocksVariable = "__rewarp_wide_locks";
inline constexpr size_t kWideLocks = 4096;

/// Its "address" has a byte for each of a cluster's x, y and z, and then one that says if the launch chose them.
inline constexpr std::string_view kClusterShapeVariable = "__rewarp_cluster_shape";
/// A kernel that names this is launched in slices: rows of blocks that hold whole clusters, in the order of their
/// ranks, and that can wait for each other. It is device memory that no other running launch uses, with
/// `kClusterSlotBytes` for each block of the slice. The last `kClusterBarrierBytes` of each slot start as zeros.
inline constexpr std::string_view kClusterMemoryVariable = "__rewarp_cluster_memory";
inline constexpr uint32_t kClusterSlotBytes = 128 << 10, kClusterBarrierBytes = 2048;
/// Its "address" is the size of the whole grid: x in 32 bits, and y and z in 16 each.
inline constexpr std::string_view kClusterGridVariable = "__rewarp_cluster_grid";
/// Its "address" is the number of the slice's first cluster, with x running fastest.
inline constexpr std::string_view kFirstClusterVariable = "__rewarp_cluster_first";

/// The size of a record buffer with room for `printBytes` of printf's records.
size_t recordBufferBytes(size_t printBytes);
void initializeRecords(std::span<std::byte> buffer);

/// Gives the NUL-terminated string at a device address. It is asked only after an assertion has failed.
using StringReader = std::function<std::string(uint64_t address)>;

struct KernelOutput {
  std::string printed;      ///< For stdout.
  std::string assertions;   ///< For stderr, in the words of NVIDIA's driver.
  bool overflowed = false;  ///< Some of printf's output did not fit and is lost.
};

/// Takes the finished records out of the buffer. Kernels may be running, but only one host thread may drain at a time.
KernelOutput drainRecords(std::span<std::byte> buffer, const StringReader& readString);
/// Gives the room of drained records back to kernels, unless they have claimed more since.
void rewindRecords(std::span<std::byte> buffer);

}  // namespace rewarp::ptx
