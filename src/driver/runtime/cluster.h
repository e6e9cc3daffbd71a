#pragma once

#include "driver/runtime/module.h"
#include "driver/runtime/operation.h"

/// Thread block clusters. compiler/ptx/lower/cluster.h says how kernels run them.
namespace rewarp::runtime {

inline constexpr uint32_t kPortableClusterBlocks = 8, kMaxClusterBlocks = 16;

/// A launch's real dimensions, after the kernel's directives and the function's attributes have had their say.
struct LaunchShape {
  Dim3 grid, block, cluster;
  bool choosesClusters = false;
};

LaunchShape shapeOf(const LaunchOperation& launch);

/// The clusters that the kernel's directives or else the function's attributes ask for.
std::optional<Dim3> requiredCluster(const Function& function);
/// The most blocks that a cluster of this function may have.
uint32_t largestCluster(const Function& function, std::optional<bool> allowsLarge = std::nullopt);
/// Throws InvalidClusterSize.
void validateClusters(const LaunchOperation& launch);

/// The value of ptx::kClusterShapeVariable.
Address packedClusterShape(const LaunchShape& shape);

/// Enqueues a kernel that names ptx::kClusterMemoryVariable. `whole` is the launch as it would be without slices.
void runInSlices(Stream& stream, const LaunchShape& shape, const Function::Loaded& loaded, const device::Launch& whole);

}  // namespace rewarp::runtime
