// Callbacks run apart from the transform: one kernel gathers the input into a packed array, and another hands out the
// packed result.

#include "math/fourier_callback.h"

#include <cuda.h>

#include <map>
#include <memory>
#include <mutex>

#include "support/error.h"
#include "support/library.h"
#include "support/platform.h"

namespace rewarp::math {
namespace {

/// The parameter of the kernel below.
struct Walk {
  void *data, *packed, *callerInfo;
  int64_t sizes[4], strides[4];  ///< The batch comes first.
};

// ELEMENT, CALLBACK, LINKAGE and STORES are defined before this.
constexpr const char* kSource = R"(
struct Walk { void* data; ELEMENT* packed; void* callerInfo; long long sizes[4], strides[4]; };
#if STORES
LINKAGE __device__ void CALLBACK(void*, unsigned long long, ELEMENT, void*, void*);
#else
LINKAGE __device__ ELEMENT CALLBACK(void*, unsigned long long, void*, void*);
#endif
extern "C" __global__ void rewarp_callback(Walk walk) {
  extern __shared__ __align__(16) char rewarp_shared[];
  const long long item = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  long long rest = item, offset = 0;
  for (int d = 3; d >= 0; --d) {
    offset += rest % walk.sizes[d] * walk.strides[d];
    rest /= walk.sizes[d];
  }
  if (rest != 0) return;
#if STORES
  CALLBACK(walk.data, offset, walk.packed[item], walk.callerInfo, rewarp_shared);
#else
  walk.packed[item] = CALLBACK(walk.data, offset, walk.callerInfo, rewarp_shared);
#endif
}
)";

constexpr const char* kArchitecture = "-arch=sm_86";

/// One object of NVRTC or nvJitLink, whose functions have the same form.
class Tool {
 public:
  Tool(const char* name, const std::string& file, const char* destroy)
      : name_(name), library_(open(file)), destroy_(destroy) {}
  ~Tool() {
    if (handle != nullptr) call(destroy_, &handle);
  }
  Tool(const Tool&) = delete;
  Tool& operator=(const Tool&) = delete;

  template <class... Arguments>
  bool call(const std::string& function, Arguments... arguments) const {
    return library_.require<int(Arguments...)>((name_ + function).c_str())(arguments...) == 0;
  }

  /// What the function Get... gives, after Get...Size.
  std::string get(const std::string& what) const {
    size_t size = 0;
    std::string text(call("Get" + what + "Size", handle, &size) ? size : 0, '\0');
    if (!text.empty()) call("Get" + what, handle, text.data());
    return text;
  }

  std::string text(const std::string& what) const {
    const std::string terminated = get(what);
    return terminated.substr(0, terminated.find('\0'));
  }

  void* handle = nullptr;

 private:
  static Library open(const std::string& file) {
    try {
      return Library(file);
    } catch (const Error& error) {
      fail(Status::NotSupported, "callbacks need NVIDIA's {}: {}", file, error.what());
    }
  }

  std::string name_;
  Library library_;
  const char* destroy_;
};

std::string compileCaller(const Callback& callback, const char* linkage, int release) {
  const std::string source =
      format("#define ELEMENT {}{}\n#define CALLBACK {}\n#define LINKAGE {}\n#define STORES {}\n{}",
             realOf(callback.element) == Type::F32 ? "float" : "double", isComplex(callback.element) ? "2" : "",
             callback.name, linkage, int{callback.stores}, kSource);
  Tool compiler("nvrtc", kOnWindows ? format("nvrtc64_{}0_0.dll", release) : format("libnvrtc.so.{}", release),
                "DestroyProgram");
  const char* const options[] = {kArchitecture, "-dlto", "-rdc=true"};
  if (!compiler.call("CreateProgram", &compiler.handle, source.c_str(), "callback.cu", 0, nullptr, nullptr) ||
      !compiler.call("CompileProgram", compiler.handle, 3, +options)) {
    fail(Status::InvalidValue, "could not compile a call of {}: {}", callback.name, compiler.text("ProgramLog"));
  }
  return compiler.get("LTOIR");
}

/// Empty, with the reason in `log`, unless the caller's code defines the callback with this linkage.
std::string linkedPtx(const Callback& callback, const char* linkage, int release, std::string& log) {
  constexpr int kLtoIr = 3, kAnyInput = 10;
  const std::string caller = compileCaller(callback, linkage, release);
  Tool linker("nvJitLink", kOnWindows ? format("nvJitLink_{}0_0.dll", release) : format("libnvJitLink.so.{}", release),
              "Destroy");
  const char* const options[] = {kArchitecture, "-lto", "-ptx"};
  const bool linked =
      linker.call("Create", &linker.handle, 3, +options) &&
      linker.call("AddData", linker.handle, kLtoIr, caller.data(), caller.size(), "caller") &&
      linker.call("AddData", linker.handle, kAnyInput, callback.code.data(), callback.code.size(), "callback") &&
      linker.call("Complete", linker.handle);
  if (!linked && linker.handle != nullptr) log = linker.text("ErrorLog");
  const std::string ptx = linked ? linker.text("LinkedPtx") : "";
  for (size_t at = ptx.find(".extern .func"); at != std::string::npos; at = ptx.find(".extern .func", at + 1)) {
    if (ptx.substr(at, ptx.find(';', at) - at).find(callback.name) != std::string::npos) return "";
  }
  return ptx;
}

/// Puts a packed array in the place of one side of a transform.
class Side {
 public:
  Side(Stream stream, const Fourier& work, Signal& signal, const Callback& callback)
      : stream_(stream),
        callback_(callback),
        walk_{.data = signal.data,
              .callerInfo = callback.callerInfo,
              .sizes = {work.batches, work.sizes[0], work.sizes[1],
                        signal.halved ? work.sizes[2] / 2 + 1 : work.sizes[2]},
              .strides = {signal.batchStride, signal.strides[0], signal.strides[1], signal.strides[2]}},
        count_(walk_.sizes[0] * walk_.sizes[1] * walk_.sizes[2] * walk_.sizes[3]),
        packed_(stream, count_ * bytesOf(signal.type)) {
    walk_.packed = packed_.data();
    signal = {.data = packed_.data(),
              .type = signal.type,
              .strides = {walk_.sizes[2] * walk_.sizes[3], walk_.sizes[3], 1},
              .batchStride = count_ / work.batches,
              .halved = signal.halved};
  }

  void runCallback() {
    void* arguments[] = {&walk_};
    check(cuLaunchKernel(reinterpret_cast<CUfunction>(callback_.kernel), piecesOf(count_, kThreads), 1, 1, kThreads, 1,
                         1, callback_.sharedBytes, stream_, arguments, nullptr),
          "launch a callback");
  }

 private:
  Stream stream_;
  const Callback& callback_;
  Walk walk_;
  int64_t count_;
  Scratch packed_;
};

}  // namespace

void link(Callback& callback, int cudaRelease) {
  // A graph may outlive its plan, so kernels are never unloaded. Equal callbacks share one.
  static std::mutex mutex;
  static auto& kernels = *new std::map<std::tuple<std::string, std::string, Type, bool>, CUkernel>;
  const std::lock_guard lock(mutex);
  CUkernel& kernel = kernels[{callback.name, callback.code, callback.element, callback.stores}];
  if (kernel == nullptr) {
    std::string log, ptx = linkedPtx(callback, "", cudaRelease, log);
    if (ptx.empty()) ptx = linkedPtx(callback, "extern \"C\"", cudaRelease, log);
    if (ptx.empty()) fail(Status::InvalidValue, "the code has no callback {} of this type. {}", callback.name, log);
    CUlibrary library = nullptr;
    check(cuLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0), "load a callback");
    check(cuLibraryGetKernel(&kernel, library, "rewarp_callback"), "load a callback");
  }
  callback.kernel = kernel;
}

void transform(Stream stream, Fourier work, const std::optional<Callback>& load, const std::optional<Callback>& store) {
  std::optional<Side> input, output;
  if (load) input.emplace(stream, work, work.input, *load).runCallback();
  if (store) output.emplace(stream, work, work.output, *store);
  transform(stream, work);
  if (output) output->runCallback();
}

}  // namespace rewarp::math
