#pragma once

#include <cstddef>
#include <memory>
#include <optional>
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

struct NoOperation {};

struct LaunchOperation {
  std::shared_ptr<Function> function;
  Dim3 grid, block;
  uint32_t dynamicSharedBytes = 0;
  bool cooperative = false;
  std::vector<std::byte> parameters;
  std::optional<Dim3> cluster;  ///< If the launch itself chooses one.
};

/// One end of a copy: a position in memory that is laid out in rows of `pitch` bytes and slices of `height` rows.
struct Region {
  /// What the application says is there. The numbers are CUDA's.
  enum class Kind : uint8_t { Host = 1, Device, Array, Unified };

  Kind kind = Kind::Unified;
  Address base = 0;
  size_t pitch = 0, height = 0;
  size_t x = 0, y = 0, z = 0;  ///< x is in bytes.
  Handle array = 0;

  Address start() const { return base + (z * height + y) * pitch + x; }
};

struct Extent {
  size_t width = 0, height = 1, depth = 1;  ///< The width is in bytes.

  bool empty() const { return width == 0 || height == 0 || depth == 0; }
};

struct CopyOperation {
  Region destination, source;
  Extent extent;
};

struct FillOperation : device::Fill {};

/// It is skipped after a kernel has failed.
struct HostOperation {
  void (*function)(void* data) = nullptr;
  void* data = nullptr;
};

struct RecordOperation {
  std::shared_ptr<Event> event;
};

struct WaitOperation {
  std::shared_ptr<Event> event;
};

/// Writes a word of memory, or waits until it compares with `value` as the action says.
struct WordAccess {
  enum class Action : uint8_t { AwaitAtLeast, AwaitEqual, AwaitAnd, AwaitNor, Write, Barrier };

  Action action = Action::Barrier;
  uint32_t bytes = 4;
  Address address = 0;
  uint64_t value = 0;
};

struct WordOperation {
  std::vector<WordAccess> accesses;
};

/// These four occur only in graphs.
struct AllocateOperation {
  std::shared_ptr<GraphMemory> memory;
};

struct ReleaseOperation {
  std::shared_ptr<GraphMemory> memory;
};

struct ChildOperation {
  std::shared_ptr<Graph> graph;
};

struct ConditionalOperation {
  /// The numbers are CUDA's. The second body of an If is its "else".
  enum class Kind : uint8_t { If, While, Switch };

  Kind kind = Kind::If;
  std::shared_ptr<Condition> condition;
  std::vector<std::shared_ptr<Graph>> bodies;
};

using Operation = std::variant<NoOperation, LaunchOperation, CopyOperation, FillOperation, HostOperation,
                               RecordOperation, WaitOperation, WordOperation, AllocateOperation, ReleaseOperation,
                               ChildOperation, ConditionalOperation>;

class Stream;

/// Puts checked work into the stream's queue, whether or not the stream is being captured.
void run(Stream& stream, const Operation& operation);
void run(Stream& stream, const LaunchOperation& launch);
void run(Stream& stream, const CopyOperation& copy);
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
