#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compiler/codegen/cpu/sighting.h"
#include "compiler/ir/analysis/shape.h"

/// What compiled CPU kernels and the CPU device agree on. Generated code takes its offsets from these structures.
namespace rewarp::codegen::cpu {

using ir::kWarpSize;

/// The most shared memory that a block can have.
inline constexpr size_t kSharedBytes = 228 * 1024;
/// The widest run of lanes that one vector access covers. Shared and local memory are readable this far beyond each
/// end, so that loads from them need no mask.
inline constexpr size_t kMaxSpan = 4096;
/// The most that a kernel's arguments can take.
inline constexpr size_t kParameterBytes = 32768;
/// Iterations after which a polling loop lets other threads run.
inline constexpr uint32_t kPollBudget = 128;

struct BlockState {
  const std::byte* parameters = nullptr;
  const uint64_t* variables = nullptr;
  std::byte* shared = nullptr;
  /// By ir::Special, for those that are the same in the whole block.
  uint32_t special[static_cast<size_t>(ir::Special::ProcessorCount) + 1] = {};
  void* watcher = nullptr;  ///< Of a kernel that has probes.
  const QuietRange* quietRanges = nullptr;
};

struct WarpState {
  std::byte* local = nullptr;  ///< Of all 32 threads, as `lowerForCpu` lays it out.
  uint32_t index = 0;
  uint32_t live = 0;    ///< The lanes that have not exited.
  uint32_t resume = 0;  ///< 0 to start, or one more than the index of a site.
  /// Left for the scheduler: a barrier with its thread count and this warp's votes, or a trap's index. On return from a
  /// barrier, `votes` holds the whole block's.
  uint32_t number = 0, threads = 0, votes = 0;
};

/// Why a warp gave control back. After Finished, lanes that were parked are still live. Sync is a
/// Barrier of number 0 for all threads, with no votes.
enum class Stop : uint32_t { Finished, Sync, Barrier, Arrive, Yield, Trap, Misaligned };

/// The warps that compiled code runs in turn, each up to its next stop. A mask has one bit a warp.
struct Round {
  uint32_t pending = 0;
  uint32_t unfinished = 0;
  /// Not zero if the round has all unfinished warps. While each of them only syncs or finishes, it then starts again.
  uint32_t repeats = 0;
  /// For code that runs in strips, in place of the above: so many whole blocks along x, from the BlockState's on.
  uint32_t strip = 0;
  WarpState* warps[32] = {};
};

/// Returns when no warp is pending, or with the stop of the lowest pending one if that needs the scheduler. `frames`
/// keeps each warp's values while it does not run. Generated code has System V's conventions on any system.
using Entry = Stop(__attribute__((sysv_abi)) *)(Round* round, BlockState* block, std::byte* frames);

/// A value in the frame. A varying one is 32 elements, or one bit a lane for B1. Any other is a 64-bit base for each
/// group and, if it may wrap, then a 64-bit room for each. One that its shape gives in full takes no space.
struct Slot {
  ir::Value value = ir::kNone;
  uint32_t offset = 0;
  ir::Shape shape;
};

/// An instruction before which lanes can move from compiled code to the interpreter. At barriers and at the latches of
/// polling loops, a whole warp can also move back.
struct Site {
  ir::BlockId block = 0;
  uint32_t index = 0;
  std::vector<uint32_t> live;  ///< Indices of slots.
  bool resumable = false;
  bool needsAllLanes = false;  ///< The code after it was compiled for a full mask.
};

/// How a function's code is entered.
struct Start {
  /// A callee runs for one warp and with any lanes, which its WarpState gives as the live ones.
  bool isCallee = false;
  /// The header of a loop, for a *continuation*: code that takes one warp over from the interpreter there, and gives it
  /// back at the first site at which it would stop.
  ir::BlockId loop = ir::kNone;
  /// The code is for a block that the interpreter has started, so its warps must not be interleaved.
  bool isWithinBlock = false;

  bool continues() const { return loop != ir::kNone; }
  /// The code runs the Round's first warp alone, with the first frame.
  bool takesOneTurn() const { return isCallee || continues(); }
};

/// A block at which lanes may be waiting when a continuation starts.
struct Arrival {
  ir::BlockId block = 0;
  uint32_t lanesOffset = 0;    ///< Of their mask in the frame.
  std::vector<uint32_t> live;  ///< Indices of slots, with those of the block's phis.
};

struct FrameLayout {
  uint32_t bytes = 0;
  std::vector<Slot> slots;
  std::vector<Site> sites;
  uint32_t joinedBlocks = 1;  ///< So many neighbours along x run as one block.
  /// If more than 1, the code runs only the first of so many equal parts of a block's warps, which do the work of the
  /// others too. Its sites and slots then mean nothing to the interpreter.
  uint32_t interleavedWarps = 1;
  Start start;
  std::vector<Arrival> arrivals;
  bool startsWithAllLanes = false;  ///< The continuation was compiled for a warp of which no lane has exited.

  /// No warp ever waits, so the code runs whole blocks, and returns Finished or the stop that failed the launch.
  bool runsInStrips() const { return sites.empty() && !start.takesOneTurn(); }
  /// Whether warps that the interpreter has started can move to the code.
  bool takesWarpsOver() const { return !runsInStrips() && interleavedWarps == 1; }
};

inline constexpr size_t kSlotsForA = 4, kSlotsForB = 8;

/// Operands and results of the routines below.
struct alignas(64) Scratch {
  std::byte data[kMaxSpan];
  union {
    uint64_t absolute[kWarpSize];
    int32_t indices[kWarpSize];
  };
  uint64_t bases[ir::Shape::kMaxGroups];
  uint64_t rooms[ir::Shape::kMaxGroups];
  /// Factors of earlier products, in whatever wide form their routine likes. Nothing else touches these.
  alignas(64) std::byte widenedA[kSlotsForA][1024];
  std::byte widenedB[kSlotsForB][512];
};

/// As a Load's `imm`: its address is aligned for one element, not for all. It is at most eight bytes long.
inline constexpr uint64_t kAlignedByElement = 1;

/// Where Scratch holds each lane's address.
enum class Addressing : uint8_t {
  Absolute,
  Signed,    ///< bases[0] + indices[lane] * scale
  Unsigned,  ///< The same, with unsigned indices.
  Shaped,    ///< bases and rooms, with the pattern of a ShapedAccess.
};

/// A warp's load, store or atomic. Element e of lane l is at `data` + (32 e + l) * elementBytes. An atomic's result
/// replaces its first operand.
struct Access {
  Addressing addressing = Addressing::Absolute;
  uint8_t elementBytes = 4, count = 1;
  bool exclusive = false;  ///< No other thread touches this memory, so an atomic needs no lock.
  bool exchanges = false;  ///< A CompareExchange.
  ir::Combine combine = ir::Combine::Add;
  bool flush = false;  ///< Of an absolute access: not within the shared memory that starts at bases[1].
  uint8_t groupShift = 5;
  uint64_t alignment = 4;
  int64_t scale = 1;  ///< If shaped, what a lane that wrapped is short by.
};

/// An absolute access for a Load, Store, Atomic or CompareExchange.
Access describeAccess(const ir::Function& function, const ir::Inst& inst);

/// How far generic addresses of Shared, Local or Param space reach from its start.
uint64_t windowBytes(const ir::Function& function, ir::Space space);

/// Element e of lane l is at `data` + places[l] + e * elementStride.
struct ShapedAccess : Access {
  int64_t offsets[kWarpSize] = {};
  uint32_t wrapDistances[kWarpSize] = {};
  uint16_t places[kWarpSize] = {};
  uint32_t elementStride = 0;
  /// If not zero, each eight lanes lie in `data` as they do in memory: so many bytes, starting at the first lane's.
  uint32_t octetBytes = 0;
  /// Within each group, the lanes lie side by side both in memory and in `data`.
  uint64_t dense = 0;
};

/// An operation on LaneValues at `data`: its operands one after another, the first replaced by the result.
struct LaneOperation {
  ir::Op op = ir::Op::Add;
  ir::Type operand = ir::Type::B32, result = ir::Type::B32;
  ir::Rounding rounding = ir::Rounding::Nearest;
  bool flush = false;
  uint8_t imm = 0;
};

/// A plain Mma. A factor that is fresh lies at `data`, and is widened into its slot. Any other is in its slot already.
struct MatrixProduct {
  ir::MatrixKind kind = ir::MatrixKind::F16;
  uint8_t panels = 2;  ///< One, if the second is known to be all zeros.
  uint8_t slotOfA = 0, slotOfB = 0;
  bool isAFresh = true, isBFresh = true;
};

MatrixProduct describeProduct(const ir::Function& function, const ir::Inst& inst);

/// The functions that generated code calls, each as `void(const void* description, Scratch*, uint32_t mask)`.
enum class Routine : uint8_t {
  Load,     ///< An Access.
  Store,    ///< An Access.
  Atomic,   ///< An Access.
  Compute,  ///< A LaneOperation that is pure, a Match, a Reduce, a DoubleProduct or a Clock.
  Shuffle,  ///< No description: 32 B32 values at `data`, and their source lanes in `indices`.
  Mma,      ///< A MatrixProduct; at `data` 32 B32 values of each operand but the mask, with D replacing C.
  Park,     ///< The WarpState, with the site's index in bases[0] and the frame in bases[1].
  Call,     ///< The WarpState, with the callee's index in bases[0] and the warp's in bases[1].
  Probe,    ///< The watcher, with a Sighting at `data`.
};

inline constexpr const char* kRoutineNames[] = {"rewarp_load",    "rewarp_store",   "rewarp_atomic",
                                                "rewarp_compute", "rewarp_shuffle", "rewarp_mma",
                                                "rewarp_park",    "rewarp_call",    "rewarp_probe"};
inline constexpr const char* kEntryName = "kernel";

}  // namespace rewarp::codegen::cpu
