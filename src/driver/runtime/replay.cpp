#include "driver/runtime/replay.h"

#include <algorithm>

#include "driver/runtime/migration.h"
#include "driver/runtime/services.h"

namespace rewarp::runtime {

Replay::Replay(Stream& stream, Graph& graph) : context_(stream.context().id()) { add(stream, graph); }

void Replay::add(Stream& stream, Graph& graph) {
  for (const Node* node : graph.order()) {
    const Operation& operation = node->operation;
    if (!node->enabled || std::holds_alternative<NoOperation>(operation)) continue;
    const auto* launch = std::get_if<LaunchOperation>(&operation);
    const auto* copy = std::get_if<CopyOperation>(&operation);
    if (const auto* child = std::get_if<ChildOperation>(&operation)) {
      add(stream, *child->graph);
    } else if (launch != nullptr ? !addToSeries(stream, *launch) : copy == nullptr || !addToSeries(stream, *copy)) {
      steps_.emplace_back(&operation);
    }
  }
  steps_.emplace_back(&graph);
}

bool Replay::addToSeries(Stream& stream, const LaunchOperation& operation) {
  std::unique_ptr<FixedLaunch> fixed = fixedLaunch(stream, operation);
  if (!fixed) return false;
  Series& series = openSeries();
  series.steps.emplace_back(device::KernelLaunch{.kernel = fixed->loaded->kernel.get(), .launch = fixed->launch});
  series.prints |= fixed->prints;
  functions_[operation.function.get()] = fixed->loaded.get();
  launches_.push_back(std::move(fixed));
  return true;
}

bool Replay::addToSeries(const Stream& stream, const CopyOperation& operation) {
  const std::optional<device::Copy> fixed = fixedCopy(stream, operation);
  if (!fixed) return false;
  openSeries().steps.emplace_back(*fixed);
  copies_.push_back(&operation);
  return true;
}

Replay::Series& Replay::openSeries() {
  if (steps_.empty() || !std::holds_alternative<Series>(steps_.back())) steps_.emplace_back(Series{});
  return std::get<Series>(steps_.back());
}

bool Replay::serves(const Stream& stream) const {
  const auto isCurrent = [](const auto& entry) { return entry.first->load().get() == entry.second; };
  const auto hasMemory = [&](const CopyOperation* copy) { return fixedCopy(stream, *copy).has_value(); };
  return stream.context().id() == context_ && std::ranges::all_of(functions_, isCurrent) &&
         std::ranges::all_of(copies_, hasMemory);
}

void Replay::run(Stream& stream) {
  Context& context = stream.context();
  for (Step& step : steps_) {
    if (auto* series = std::get_if<Series>(&step)) {
      if (series->prints) printPending(context);
      if (launchesFetch(context)) {
        for (const device::SeriesStep& each : series->steps) {
          if (const auto* kernel = std::get_if<device::KernelLaunch>(&each))
            fetchForLaunch(context, kernel->launch.parameters, kernel->launch.variables);
        }
      }
      stream.enqueue([&](device::Queue& queue) { queue.replay(series->steps, series->recording); });
    } else if (const auto* graph = std::get_if<const Graph*>(&step)) {
      keepUserObjects(stream, **graph);
    } else {
      runtime::run(stream, *std::get<const Operation*>(step));
    }
  }
}

}  // namespace rewarp::runtime
