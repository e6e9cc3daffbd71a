#include "collective/rccl.h"

#include <cuda.h>
#include <dlfcn.h>
#include <gloo/context.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "collective/operations.h"
#include "collective/settings.h"
#include "driver/device/loan.h"
#include "math/stream.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/rocm.h"

// RCCL's interface is NCCL's, with HIP's streams. It is declared here so that Rewarp builds without ROCm.
namespace rewarp::collective {
namespace {

struct UniqueId {
  char bytes[128];
};

using Handle = void*;
constexpr int kInProgress = 7;

device::Loan borrow(Stream stream) {
  using Borrow = CUresult (*)(CUstream, device::Loan*);
  static const auto function = reinterpret_cast<Borrow>(math::driverFunction(device::kLoanTable, 1));
  device::Loan loan;
  if (function != nullptr) math::check(function(stream, &loan), "use the stream");
  return loan;
}

/// A stream that waits for something on the host is not lent until that is over.
Handle streamOfHip(Stream stream) {
  if (const Handle lent = borrow(stream).stream) return lent;
  math::synchronize(stream);
  const Handle lent = borrow(stream).stream;
  if (lent == nullptr) fail(Status::LaunchFailed, "the stream cannot be lent to RCCL");
  return lent;
}

/// Tells this GPU from all others, on any machine.
std::string identityOfGpu() {
  CUdevice device = 0;
  char place[32] = {};
  math::check(cuCtxGetDevice(&device), "find the device");
  math::check(cuDeviceGetPCIBusId(place, sizeof place, device), "find the device");
  return hashOf(readFile("/proc/sys/kernel/random/boot_id") + place);
}

}  // namespace

struct Rccl::Functions {
  void* library;

  template <class... Parameters>
  using Function = int (*)(Parameters...);

  template <class... Parameters>
  Function<Parameters...> find(const char* name) const {
    void* address = dlsym(library, name);
    if (address == nullptr) fail(Status::NotFound, "it has no {}", name);
    return reinterpret_cast<Function<Parameters...>>(address);
  }

#define REWARP_BIND(name, ...) const Function<__VA_ARGS__> name = find<__VA_ARGS__>(#name)
  REWARP_BIND(ncclGetUniqueId, UniqueId*);
  REWARP_BIND(ncclCommInitRank, Handle*, int, UniqueId, int);
  REWARP_BIND(ncclCommDestroy, Handle);
  REWARP_BIND(ncclCommAbort, Handle);
  REWARP_BIND(ncclCommGetAsyncError, Handle, int*);
  REWARP_BIND(ncclGroupStart);
  REWARP_BIND(ncclGroupEnd);
  REWARP_BIND(ncclRedOpCreatePreMulSum, int*, const void*, int, int, Handle);
  REWARP_BIND(ncclRedOpDestroy, int, Handle);
  REWARP_BIND(ncclAllReduce, const void*, void*, size_t, int, int, Handle, Handle);
  REWARP_BIND(ncclReduceScatter, const void*, void*, size_t, int, int, Handle, Handle);
  REWARP_BIND(ncclReduce, const void*, void*, size_t, int, int, int, Handle, Handle);
  REWARP_BIND(ncclBroadcast, const void*, void*, size_t, int, int, Handle, Handle);
  REWARP_BIND(ncclAllGather, const void*, void*, size_t, int, Handle, Handle);
  REWARP_BIND(ncclAllToAll, const void*, void*, size_t, int, Handle, Handle);
  REWARP_BIND(ncclGather, const void*, void*, size_t, int, int, Handle, Handle);
  REWARP_BIND(ncclScatter, const void*, void*, size_t, int, int, Handle, Handle);
  REWARP_BIND(ncclSend, const void*, size_t, int, int, Handle, Handle);
  REWARP_BIND(ncclRecv, void*, size_t, int, int, Handle, Handle);
#undef REWARP_BIND
};

namespace {

const Rccl::Functions* load(const std::string& runtime) {
  std::string path;
  for (const std::string& folder : rocmLibraryFolders(runtime)) {
    if (path.empty() || !factsOf(path)) path = folder + "/librccl.so.1";
  }
  // The loader may know of it as it does of HIP.
  if (!factsOf(path) && runtime.find('/') == std::string::npos) path = "librccl.so.1";
  try {
    // It calls its own functions by the names that ours have, so it must look in itself first.
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    if (library == nullptr) fail(Status::FileNotFound, "{}", static_cast<const char*>(dlerror()));
    const void* theirHip = dlsym(library, "hipSetDevice");
    if (theirHip != nullptr && theirHip != dlsym(dlopen(runtime.c_str(), RTLD_NOW | RTLD_NOLOAD), "hipSetDevice"))
      fail(Status::NotSupported, "it belongs to another version of HIP");
    return new Rccl::Functions{library};
  } catch (const Error& error) {
    tell(Verbosity::Info, format("{} is not used: {}", path, error.what()));
    return nullptr;
  }
}

/// Null unless the stream's device is an AMD GPU with RCCL.
const Rccl::Functions* functionsFor(Stream stream) {
  const std::string choice = environment("REWARP_NCCL").value_or("auto");
  if (choice != "auto" && choice != "gloo") warnOnce(format("ignoring REWARP_NCCL={}: use auto or gloo", choice));
  const device::Loan loan = borrow(stream);
  if (loan.stream == nullptr || choice == "gloo") return nullptr;
  static const Rccl::Functions* const functions = load(loan.runtime);
  return functions;
}

}  // namespace

std::unique_ptr<Rccl> Rccl::open(const Mesh& mesh, Stream stream) {
  const int rank = mesh.context()->rank, ranks = mesh.context()->size;
  std::vector<int> everybody(ranks);
  std::iota(everybody.begin(), everybody.end(), 0);
  const Functions* functions = functionsFor(stream);
  using Identity = std::array<char, 32>;
  Identity own{};
  if (functions != nullptr) identityOfGpu().copy(own.data(), own.size());
  const std::vector<Identity> all = swapCards(mesh, everybody, own);
  const std::set<Identity> different(all.begin(), all.end());
  if (functions == nullptr || different.contains({}) || different.size() < all.size()) return nullptr;

  struct Offer {
    UniqueId id;
    int result;
  } offer{};
  if (rank == 0) offer.result = functions->ncclGetUniqueId(&offer.id);
  offer = swapCards(mesh, everybody, offer).front();
  Handle communicator = nullptr;
  const int result =
      offer.result != 0 ? offer.result : functions->ncclCommInitRank(&communicator, ranks, offer.id, rank);
  const int worst = std::ranges::max(swapCards(mesh, everybody, result));
  if (worst == 0) return std::make_unique<Rccl>(*functions, communicator);
  if (result == 0) functions->ncclCommAbort(communicator);
  warnOnce(
      format("RCCL does not start (error {}), so collectives go through the host: NCCL_DEBUG=WARN tells why", worst));
  return nullptr;
}

// Some of AMD's GPUs give the bits of an 8-bit float another meaning.
bool Rccl::serves(const Call& call) { return call.capture == 0 && !(call.reduces() && call.type >= Type::E4M3); }

void Rccl::require(int result, const char* action) const {
  if (result != 0)
    fail(Status::OperatingSystem, "RCCL could not {} (error {}): NCCL_DEBUG=WARN tells why", action, result);
}

void Rccl::startGroup() const { require(functions_.ncclGroupStart(), "start a group"); }

void Rccl::endGroup() {
  const std::lock_guard lock(mutex_);
  const int result = functions_.ncclGroupEnd();
  for (const int operation : std::exchange(scaledSums_, {})) {
    if (communicator_ != nullptr) functions_.ncclRedOpDestroy(operation, communicator_);
  }
  require(result, "start its work");
}

void Rccl::add(const Call& call) {
  constexpr int kByte = static_cast<int>(Type::U8), kOnDevice = 0, kOnHost = 1;
  const Handle stream = streamOfHip(call.stream);
  const std::lock_guard lock(mutex_);
  if (communicator_ == nullptr) fail(kRemoteFailure, "the communicator has failed");
  const auto& [combine, factorAddress, factorBits] = call.reduction;
  const auto type = static_cast<int>(call.type);
  auto operation = static_cast<int>(combine);
  if (combine == Combine::ScaledSum) {
    require(functions_.ncclRedOpCreatePreMulSum(&operation, factorAddress != nullptr ? factorAddress : &factorBits,
                                                type, factorAddress != nullptr ? kOnDevice : kOnHost, communicator_),
            "make a premultiplied sum");
    scaledSums_.push_back(operation);
  }
  const void* from = call.source;
  void* to = call.destination;
  const size_t count = call.count, bytes = call.pieceBytes();
  const auto start = [&](auto function, auto... arguments) {
    require(function(arguments..., communicator_, stream), "take a call");
  };
  switch (call.kind) {
    case Kind::AllReduce: return start(functions_.ncclAllReduce, from, to, count, type, operation);
    case Kind::Reduce: return start(functions_.ncclReduce, from, to, count, type, operation, call.peer);
    case Kind::ReduceScatter: return start(functions_.ncclReduceScatter, from, to, count, type, operation);
    case Kind::Broadcast: return start(functions_.ncclBroadcast, from, to, bytes, kByte, call.peer);
    case Kind::AllGather: return start(functions_.ncclAllGather, from, to, bytes, kByte);
    case Kind::AllToAll: return start(functions_.ncclAllToAll, from, to, bytes, kByte);
    case Kind::Gather: return start(functions_.ncclGather, from, to, bytes, kByte, call.peer);
    case Kind::Scatter: return start(functions_.ncclScatter, from, to, bytes, kByte, call.peer);
    case Kind::Send: return start(functions_.ncclSend, from, bytes, kByte, call.peer);
    case Kind::Receive: return start(functions_.ncclRecv, to, bytes, kByte, call.peer);
  }
}

void Rccl::check() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  int result = 0;
  if (lock && communicator_ != nullptr) functions_.ncclCommGetAsyncError(communicator_, &result);
  if (result != kInProgress) require(result, "finish its work");
}

void Rccl::destroy() {
  const std::lock_guard lock(mutex_);
  if (const Handle communicator = std::exchange(communicator_, nullptr)) functions_.ncclCommDestroy(communicator);
}

void Rccl::abort() {
  const std::lock_guard lock(mutex_);
  if (const Handle communicator = std::exchange(communicator_, nullptr)) functions_.ncclCommAbort(communicator);
}

void noteWorkOfRccl(Stream stream) { borrow(stream); }

}  // namespace rewarp::collective
