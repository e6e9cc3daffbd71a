#pragma once

#include <optional>

#include "compiler/ptx/lower/emitter.h"

/// Thread block clusters, on devices that have none. A kernel pays only for what it uses:
///
/// | The kernel | How it runs |
/// |---|---|
/// | Reads %cluster_ctarank or its like | As any other. They follow from the block's place and the clusters' shape. |
/// | Uses barrier.cluster | In slices. |
/// | Uses mapa or multicasts | In slices, and distributed. |
///
/// *In slices*: the runtime launches a few whole clusters at a time, as one row of blocks that can all wait for each
/// other. The kernel works out the real grid's coordinates. Each block has a slot of device memory, whose end holds
/// the state of the barrier. services.h has the contract.
///
/// *Distributed*: a block's shared memory is the start of its slot, where its neighbours can reach it. Bits 24 and up
/// of a Shared address then hold the owner's rank plus one, or zero for "this block": 0x03000040 is byte 64 of rank 2.
namespace rewarp::ptx {

/// Nothing if `source` names no special register of clusters.
std::optional<Value> readClusterRegister(Emitter& e, const Operand& source);

Value clusterBlocks(Emitter& e);
/// The same place as a Shared address, in the block of that rank. It makes the kernel a distributed one.
Value addressInBlock(Emitter& e, Value address, Value rank);
/// In a distributed kernel, what turns an offset into a Shared address that names this block.
Value ownAddressBits(Emitter& e);
/// Whether a generic address of the cluster's shared memory is this block's.
Value isInOwnBlock(Emitter& e, Value generic);

/// Rewrites one function of a kernel that runs in slices.
void runInSlices(KernelLowering& kernel, ir::Function& function, bool isEntry);

}  // namespace rewarp::ptx
