#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <tuple>
#include <variant>
#include <vector>

#include "driver/runtime/driver.h"
#include "support/handles.h"

// Work as values, which a stream runs at once and a graph keeps for later.
namespace rewarp::runtime {

class Condition;
class Event;
class Function;
class Graph;
class GraphMemory;

struct NoOperation {
  bool operator==(const NoOperation&) const = default;
};

/// How much shared memory a launch may have. The numbers are CUDA's, and all from OptIn on allow the device's most.
enum class SharedMode : uint8_t { AsFunctionSays, Portable, OptIn };

struct LaunchOperation {
  std::shared_ptr<Function> function;
  Dim3 grid, block;
  uint32_t dynamicSharedBytes = 0;
  bool cooperative = false;
  std::vector<std::byte> parameters;
  std::optional<Dim3> cluster;              ///< If the launch itself chooses one.
  std::optional<bool> allowsLargeClusters;  ///< If the launch overrides its function.
  SharedMode sharedMode = SharedMode::AsFunctionSays;
  uint32_t processors = 0;  ///< Those of its green context, or zero for all.

  /// Takes what CUDA calls the attributes, which a graph's node keeps when it gets new parameters.
  void copyAttributesFrom(const LaunchOperation& other) {
    cooperative = other.cooperative;
    cluster = other.cluster;
    allowsLargeClusters = other.allowsLargeClusters;
    sharedMode = other.sharedMode;
  }

  bool operator==(const LaunchOperation&) const = default;
};

/// One end of a copy: a position in memory that is laid out in rows of `pitch` bytes and slices of `height` rows.
/// A pitch or height of zero is one that the application left out.
struct Region {
  /// What the application says is there. The numbers are CUDA's.
  enum class Kind : uint8_t { Host = 1, Device, Array, Unified };

  Kind kind = Kind::Unified;
  Address base = 0;
  size_t pitch = 0, height = 0;
  size_t x = 0, y = 0, z = 0;  ///< x is in bytes.
  Handle array = 0;

  Address start() const { return base + (z * height + y) * pitch + x; }
  bool operator==(const Region&) const = default;
};

struct Extent {
  size_t width = 0, height = 1, depth = 1;  ///< The width is in bytes.

  bool empty() const { return width == 0 || height == 0 || depth == 0; }
  bool operator==(const Extent&) const = default;
};

struct CopyOperation {
  Region destination, source;
  Extent extent;

  bool operator==(const CopyOperation&) const = default;
};

/// Copies that CUDA may run in any order.
struct BatchOperation {
  /// CUDA's description of the copies from `first` on. It changes no result, and is kept to be read back.
  struct Attributes {
    size_t first = 0;
    std::array<int, 6> words{};

    bool operator==(const Attributes&) const = default;
  };

  std::vector<CopyOperation> copies;
  std::vector<Attributes> attributes;

  bool operator==(const BatchOperation&) const = default;
};

struct FillOperation : device::Fill {
  auto fields() const { return std::tie(destination, pattern, elementBytes, count, rows, pitch); }
  bool operator==(const FillOperation& other) const { return fields() == other.fields(); }
};

/// It is skipped after a kernel has failed.
struct HostOperation {
  void (*function)(void* data) = nullptr;
  void* data = nullptr;
  unsigned waitMode = 0;  ///< A hint, kept to be read back.

  bool operator==(const HostOperation&) const = default;
};

struct RecordOperation {
  std::shared_ptr<Event> event;

  bool operator==(const RecordOperation&) const = default;
};

struct WaitOperation {
  std::shared_ptr<Event> event;

  bool operator==(const WaitOperation&) const = default;
};

/// Writes `value` to a word of memory, combines the two atomically, or waits until they compare as the action says.
struct WordAccess {
  enum class Action : uint8_t { AwaitAtLeast, AwaitEqual, AwaitAnd, AwaitNor, Write, Barrier, Add, And, Or };

  Action action = Action::Barrier;
  uint32_t bytes = 4;
  Address address = 0;
  uint64_t value = 0;
  unsigned fenceFlags = 0;  ///< CUDA's, for a write or a barrier. They can only weaken the order that we always give.

  bool reduces() const { return action >= Action::Add; }

  bool operator==(const WordAccess&) const = default;
};

struct WordOperation {
  std::vector<WordAccess> accesses;

  bool operator==(const WordOperation&) const = default;
};

/// These four occur only in graphs.
struct AllocateOperation {
  std::shared_ptr<GraphMemory> memory;
  std::vector<int> users;  ///< The devices that the application has named, to be read back.

  bool operator==(const AllocateOperation&) const = default;
};

struct ReleaseOperation {
  std::shared_ptr<GraphMemory> memory;

  bool operator==(const ReleaseOperation&) const = default;
};

struct ChildOperation {
  std::shared_ptr<Graph> graph;

  bool operator==(const ChildOperation&) const = default;
};

struct ConditionalOperation {
  /// The numbers are CUDA's. The second body of an If is its "else".
  enum class Kind : uint8_t { If, While, Switch };

  Kind kind = Kind::If;
  std::shared_ptr<Condition> condition;
  std::vector<std::shared_ptr<Graph>> bodies;

  bool operator==(const ConditionalOperation&) const = default;
};

using Operation = std::variant<NoOperation, LaunchOperation, CopyOperation, FillOperation, HostOperation,
                               RecordOperation, WaitOperation, WordOperation, AllocateOperation, ReleaseOperation,
                               ChildOperation, ConditionalOperation, BatchOperation>;

class Stream;

/// Puts checked work into the stream's queue, whether or not the stream is being captured.
void run(Stream& stream, const Operation& operation);
void run(Stream& stream, const LaunchOperation& launch);
void run(Stream& stream, const CopyOperation& copy);
void run(Stream& stream, const BatchOperation& batch);
void run(Stream& stream, const FillOperation& fill);
void run(Stream& stream, const HostOperation& call);
void run(Stream& stream, const RecordOperation& record);
void run(Stream& stream, const WaitOperation& wait);
void run(Stream& stream, const WordOperation& words);
void run(Stream& stream, const AllocateOperation& allocate);
void run(Stream& stream, const ReleaseOperation& release);
void run(Stream& stream, const ChildOperation& child);
void run(Stream& stream, const ConditionalOperation& conditional);

/// Each throws, usually InvalidValue, unless the work can run.
void validate(const LaunchOperation& launch);
void validate(const CopyOperation& copy);
void validate(const FillOperation& fill);
void validate(const WordOperation& words);

}  // namespace rewarp::runtime
