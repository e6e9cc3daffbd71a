#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/sim/gpu.h"

namespace rewarp::sim {

constexpr std::string_view kTopologyFolder = "/sys/devices/virtual/kfd/kfd/topology/";

// GPU n has this driver id and this render node, each plus n.
constexpr uint32_t kFirstGpuId = 1000;
constexpr uint32_t kFirstRenderMinor = 128;

/// The files under kTopologyFolder, by relative path: node 0 is the CPU, and one node follows for each GPU.
std::map<std::string, std::string> describeTopology(const std::vector<const Gpu*>& gpus);

}  // namespace rewarp::sim
