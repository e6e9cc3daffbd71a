#pragma once

#include "api/cuda/library.h"
#include "driver/runtime/copy.h"

// Between CUDA's descriptions of work and the runtime's operations, for streams and graphs alike.
namespace rewarp::api {

/// Lays out the arguments, which come either as one pointer each or packed in `extra`.
std::vector<std::byte> packParameters(const Function& function, void** pointers, void** extra);

/// Passes over the attributes that are only hints, and throws for a node that kernels can update.
void applyAttribute(runtime::LaunchOperation& launch, CUlaunchAttributeID id, const CUlaunchAttributeValue& value);

bool isLaunchAttribute(CUlaunchAttributeID id);
runtime::SharedMode sharedModeOf(unsigned mode);

/// What is kept of an attribute's value, to be read back. Throws if it is out of range.
runtime::Hints::Value hintOf(CUlaunchAttributeID id, CUlaunchAttributeValue value);
CUlaunchAttributeValue attributeOf(const runtime::Hints::Value& hint);

runtime::CopyOperation copyOf(const CUDA_MEMCPY3D& description);
CUDA_MEMCPY3D describe(const runtime::CopyOperation& copy);

runtime::BatchOperation batchNodeOf(const CUDA_MEMCPY_BATCH_NODE_PARAMS& description);

runtime::WordOperation wordsOf(const CUstreamBatchMemOpParams* descriptions, unsigned count);
std::vector<CUstreamBatchMemOpParams> describe(const runtime::WordOperation& words);

}  // namespace rewarp::api
