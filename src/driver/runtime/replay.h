#pragma once

#include <map>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "driver/runtime/graph.h"
#include "driver/runtime/module.h"

// Programs use graphs where their kernels are so short that starting them takes longer than running them. So a graph
// that is launched again unchanged is cut into steps. For the nodes
//
//   fill, launch, launch, launch, host function, launch
//
// they are the fill, a *series* of three launches, the host function, and a series of one. Short copies within
// the device join a series too. A series goes to the device
// in one piece, and a GPU starts it with one call of its vendor's runtime.
namespace rewarp::runtime {

/// A launch as the device takes it. Its parameters are those of its operation, and not a copy.
struct FixedLaunch {
  std::shared_ptr<const Function::Loaded> loaded;
  std::vector<Address> variables;
  bool prints = false;
  device::Launch launch;
};

/// Null if it must be worked out afresh each time, as where it uses clusters, a grid's barrier or a texture reference.
std::unique_ptr<FixedLaunch> fixedLaunch(Stream& stream, const LaunchOperation& operation);

/// Nothing unless the copy is short, and between allocations of the stream's own device that exist now.
std::optional<device::Copy> fixedCopy(const Stream& stream, const CopyOperation& given);

/// The steps of a graph, which may neither change nor end while this exists.
class Replay {
 public:
  Replay(Stream& stream, Graph& graph);

  /// Not in another context, nor once a kernel has been translated again for a larger stack or the
  /// memory of a copy has been freed.
  bool serves(const Stream& stream) const;
  void run(Stream& stream);

 private:
  struct Series {
    std::vector<device::SeriesStep> steps;
    std::shared_ptr<device::Recording> recording;
    bool prints = false;
  };
  /// A graph stands for the end of its nodes.
  using Step = std::variant<Series, const Operation*, const Graph*>;

  void add(Stream& stream, Graph& graph);
  bool addToSeries(Stream& stream, const LaunchOperation& operation);
  bool addToSeries(const Stream& stream, const CopyOperation& operation);
  Series& openSeries();

  const uint64_t context_;
  std::vector<std::unique_ptr<FixedLaunch>> launches_;
  std::map<Function*, const Function::Loaded*> functions_;
  std::vector<const CopyOperation*> copies_;
  std::vector<Step> steps_;
};

}  // namespace rewarp::runtime
