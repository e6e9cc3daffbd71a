#include "api/cudart/registry.h"

#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "api/cudart/call.h"

namespace rewarp::cudart {
namespace {

struct Binary {
  void* image;  ///< First, because nvcc's code takes the handle for a pointer to it.
  std::mutex loading;
  CUlibrary library = nullptr;
  std::vector<const void*> standIns;

  CUlibrary load() {
    const std::lock_guard lock(loading);
    CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
    void* yes = pointerTo(1);
    if (library == nullptr) check(DRIVER(cuLibraryLoadData)(&library, image, nullptr, nullptr, 0, &option, &yes, 1));
    return library;
  }
};

struct Symbol {
  std::shared_ptr<Binary> binary;
  Kind kind;
  const char* name;
  std::atomic<CUkernel> kernel = nullptr;
};

/// The driver is never called under its lock: programs register under the loader's, which the driver may need.
struct Registry {
  std::mutex mutex;
  std::map<void**, std::shared_ptr<Binary>> binaries;
  /// Several binaries may hold the same template's kernel.
  std::unordered_multimap<const void*, std::shared_ptr<Symbol>> symbols;
  /// Managed variables, with the host's pointers that are yet to be given their addresses.
  std::map<void**, std::shared_ptr<Symbol>> unplaced;
};

Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

/// The caller holds the lock.
void addSymbol(const void* standIn, const std::shared_ptr<Symbol>& symbol) {
  registry().symbols.emplace(standIn, symbol);
  symbol->binary->standIns.push_back(standIn);
}

std::shared_ptr<Symbol> findSymbol(const void* standIn) {
  // Until then, a program could give a symbol's name in place of its address.
  constexpr int kAddressesOnlySince = 5000;
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().symbols.find(standIn);
  if (found != registry().symbols.end()) return found->second;
  if (standIn == nullptr || runtimeVersion() >= kAddressesOnlySince) return nullptr;
  for (const auto& [address, symbol] : registry().symbols) {
    if (std::strcmp(symbol->name, static_cast<const char*>(standIn)) == 0) return symbol;
  }
  return nullptr;
}

CUkernel kernelOf(Symbol& symbol) {
  CUkernel kernel = symbol.kernel;
  if (kernel == nullptr) check(DRIVER(cuLibraryGetKernel)(&kernel, symbol.binary->load(), symbol.name));
  return symbol.kernel = kernel;
}

CUkernel registeredKernel(const void* standIn) {
  const auto symbol = findSymbol(standIn);
  require(symbol && symbol->kind == Kind::Kernel, cudaErrorInvalidDeviceFunction);
  return kernelOf(*symbol);
}

Variable placeOf(Symbol& symbol) {
  Variable variable{};
  const auto get = symbol.kind == Kind::ManagedVariable ? DRIVER(cuLibraryGetManaged) : DRIVER(cuLibraryGetGlobal);
  const CUresult result = get(&variable.address, &variable.bytes, symbol.binary->load(), symbol.name);
  require(result != CUDA_ERROR_NOT_FOUND, cudaErrorInvalidSymbol);
  check(result);
  return variable;
}

}  // namespace

void registerSymbol(void** binary, Kind kind, const void* standIn, const char* name) {
  const std::lock_guard lock(registry().mutex);
  addSymbol(standIn, std::make_shared<Symbol>(registry().binaries.at(binary), kind, name));
}

Located locateReference(const void* standIn) {
  const auto symbol = findSymbol(standIn);
  require(symbol && symbol->kind == Kind::Reference, cudaErrorInvalidTexture);
  return {symbol->binary->load(), symbol->name};
}

bool isRegistered(const void* standIn) {
  const std::lock_guard lock(registry().mutex);
  return registry().symbols.contains(standIn);
}

CUfunction functionOf(const void* standIn) {
  require(standIn != nullptr, cudaErrorInvalidDeviceFunction);
  const auto symbol = findSymbol(standIn);
  const bool isKernel = symbol && symbol->kind == Kind::Kernel;
  return static_cast<CUfunction>(isKernel ? kernelOf(*symbol) : const_cast<void*>(standIn));
}

void* standInOf(CUkernel kernel, CUfunction function) {
  const std::lock_guard lock(registry().mutex);
  for (const auto& [standIn, symbol] : registry().symbols) {
    if (kernel != nullptr && symbol->kernel == kernel) return const_cast<void*>(standIn);
  }
  return function;
}

Variable variableOf(const void* standIn) {
  const auto symbol = findSymbol(standIn);
  require(symbol && (symbol->kind == Kind::Variable || symbol->kind == Kind::ManagedVariable), cudaErrorInvalidSymbol);
  return placeOf(*symbol);
}

void** __cudaRegisterFatBinary(void* image) {
  const auto binary = std::make_shared<Binary>(image);
  const std::lock_guard lock(registry().mutex);
  registry().binaries[&binary->image] = binary;
  return &binary->image;
}

// Nothing is loaded until it is used.
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}

void __cudaUnregisterFatBinary(void** handle) {
  std::unique_lock lock(registry().mutex);
  const auto node = registry().binaries.extract(handle);
  if (!node) return;
  const auto isOwn = [&](const auto& entry) { return entry.second->binary == node.mapped(); };
  for (const void* standIn : node.mapped()->standIns) {
    auto [entry, end] = registry().symbols.equal_range(standIn);
    while (entry != end) entry = isOwn(*entry) ? registry().symbols.erase(entry) : std::next(entry);
  }
  std::erase_if(registry().unplaced, isOwn);
  lock.unlock();
  // When the process ends, the driver may have gone first.
  if (node.mapped()->library != nullptr) DRIVER(cuLibraryUnload)(node.mapped()->library);
}

void __cudaRegisterFunction(void** binary, const char* stub, char* /*unused*/, const char* name, int /*threadLimit*/,
                            uint3* /*thread*/, uint3* /*block*/, dim3* /*blockSize*/, dim3* /*gridSize*/,
                            int* /*warpSize*/) {
  registerSymbol(binary, Kind::Kernel, stub, name);
}

void __cudaRegisterVar(void** binary, char* shadow, char* /*unused*/, const char* name, int /*isExtern*/,
                       size_t /*bytes*/, int /*isConstant*/, int /*isGlobal*/) {
  registerSymbol(binary, Kind::Variable, shadow, name);
}

void __cudaRegisterManagedVar(void** binary, void** pointer, char* /*unused*/, const char* name, int /*isExtern*/,
                              size_t /*bytes*/, int /*isConstant*/, int /*isGlobal*/) {
  const std::lock_guard lock(registry().mutex);
  registry().unplaced[pointer] = std::make_shared<Symbol>(registry().binaries.at(binary), Kind::ManagedVariable, name);
}

// nvcc's code calls it before it uses a managed variable. NVIDIA's stub for Windows passes a handle of its own for a
// binary that was registered early, so this serves all binaries, and one that does not load must not hinder the others.
char __cudaInitModule(void** /*binary*/) {
  std::unique_lock lock(registry().mutex);
  const auto waiting = registry().unplaced;
  lock.unlock();
  bool areAllPlaced = true;
  for (const auto& [pointer, symbol] : waiting) {
    try {
      void* address = pointerTo(placeOf(*symbol).address);
      const std::lock_guard guard(registry().mutex);
      if (registry().unplaced.erase(pointer) != 0) addSymbol(*pointer = address, symbol);
    } catch (const Failure&) {
      areAllPlaced = false;
    }
  }
  return static_cast<char>(areAllPlaced);
}

// nvcc's code asks once and ignores a failure, so loading is left to the launch, which can report it.
void __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  at(kernel) = static_cast<cudaKernel_t>(const_cast<void*>(stub));
}

void cudaGetKernel(cudaKernel_t* kernel, const void* stub) { at(kernel) = registeredKernel(stub); }

void cudaGetFuncBySymbol(cudaFunction_t* function, const void* stub) {
  check(DRIVER(cuKernelGetFunction)(function, registeredKernel(stub)));
}

void cudaGetSymbolAddress(void** address, const void* symbol) { at(address) = pointerTo(variableOf(symbol).address); }

void cudaGetSymbolSize(size_t* bytes, const void* symbol) { at(bytes) = variableOf(symbol).bytes; }

}  // namespace rewarp::cudart
