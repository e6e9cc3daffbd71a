#pragma once

namespace rewarp::device {

/// What one of ROCm's libraries needs to add work to a queue. It passes between Rewarp's libraries, so it is plain
/// data.
struct Loan {
  void* stream = nullptr;              ///< HIP's. Null if the queue cannot be lent.
  const void* gpu = nullptr;           ///< Tells one GPU from another.
  const char* architecture = nullptr;  ///< The strings last as long as the device.
  const char* runtime = nullptr;       ///< The path by which HIP was loaded.
  const char* cacheFolder = nullptr;   ///< The kernel cache. Empty if there is none.
};

/// The driver's export table of this name holds its size, then `CUresult borrow(CUstream, Loan*)`. That makes the GPU
/// current for HIP and counts as work on the stream: call it before adding work, to follow other streams, and again
/// after, for them to follow. A stream that is being captured is not lent.
inline constexpr char kLoanTable[] = "Rewarp loans v1.";

}  // namespace rewarp::device
