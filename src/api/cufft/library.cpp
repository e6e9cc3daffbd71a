#include <array>
#include <optional>

#include "api/cufft/version11.h"
#include "api/maths.h"
#include "math/fourier_callback.h"

namespace rewarp::api {
namespace {

/// cuFFT has codes for these two faults, for which these statuses stand here.
constexpr Status kInvalidSize = Status::UnsupportedLimit, kInvalidType = Status::IllegalState;

/// One side of a transform, as the caller describes it.
template <class Integer>
struct Side {
  Type type;
  const Integer* embedding = nullptr;
  int64_t stride = 1, distance = 0;
};

/// With the default layout, real data in place have padded rows, so the two cases differ.
struct Transforms {
  math::Fourier apart, inPlace;
};

struct Plan : Session {
  static constexpr const char* kNoun = "plan";

  void make(const Transforms& wanted) {
    if (transforms) fail(Status::InvalidHandle, "the plan has been made already");
    for (std::optional<math::Callback>* callback : {&load, &store}) {
      if (!*callback) continue;
      const Type side = (callback == &load ? wanted.apart.input : wanted.apart.output).type;
      require((*callback)->element == side, "a callback for the transform's type of element");
      // cuFFT's major version is one less than CUDA's.
      math::link(**callback, majorVersion() + 1);
    }
    transforms = wanted;
  }

  const Transforms& made() const {
    if (!transforms) fail(Status::InvalidHandle, "the plan has not been made");
    return *transforms;
  }

  std::optional<math::Callback>& callbackOf(cufftXtCallbackType type) {
    if (static_cast<unsigned>(type) >= CUFFT_CB_UNDEFINED) fail(kInvalidType, "the type of callback is unknown");
    return type >= CUFFT_CB_ST_COMPLEX ? store : load;
  }

  std::optional<Transforms> transforms;
  std::optional<math::Callback> load, store;
};

/// A plan's handle is an int, so it counts from the first handle that the library gave.
Handle firstHandle() {
  static const Handle first = Object().handle();
  return first;
}

std::array<Type, 2> typesOf(cufftType type) {
  switch (type) {
    case CUFFT_C2C: return {Type::C32, Type::C32};
    case CUFFT_R2C: return {Type::F32, Type::C32};
    case CUFFT_C2R: return {Type::C32, Type::F32};
    case CUFFT_Z2Z: return {Type::C64, Type::C64};
    case CUFFT_D2Z: return {Type::F64, Type::C64};
    case CUFFT_Z2D: return {Type::C64, Type::F64};
  }
  fail(kInvalidType, "the type of transform is unknown");
}

template <class Integer>
math::Signal signalOf(const Side<Integer>& side, std::span<const Integer> sizes, bool halved, bool padded) {
  math::Signal signal{.type = side.type, .halved = halved};
  int64_t stride = side.embedding ? side.stride : 1;
  require(stride >= 1 && (!side.embedding || side.distance >= 0), "positive strides");
  for (size_t d = sizes.size(), place = 2; d-- > 0; --place) {
    const int64_t half = sizes[d] / 2 + 1, used = place == 2 && halved ? half : sizes[d];
    // PyTorch gives an embedding of 1 where the dimension before it has one element.
    if (side.embedding && d > 0 && side.embedding[d] < 1) fail(kInvalidSize, "an embedding is not positive");
    signal.strides[place] = stride;
    stride *= side.embedding ? side.embedding[d] : place == 2 && padded ? 2 * half : used;
  }
  signal.batchStride = side.embedding ? side.distance : stride;
  return signal;
}

template <class Integer>
Transforms describe(int rank, const Integer* n, Side<Integer> in, Side<Integer> out, int64_t batches) {
  require(rank >= 1 && rank <= 3, "1 to 3 dimensions");
  if (batches < 1) fail(kInvalidSize, "expected a positive batch");
  const std::span<const Integer> sizes = arrayOf(n, rank);
  if (*std::min_element(sizes.begin(), sizes.end()) < 1) fail(kInvalidSize, "expected positive sizes");
  const bool fromReal = !isComplex(in.type), toReal = !isComplex(out.type);
  if (realOf(in.type) != realOf(out.type) || (fromReal && toReal)) fail(kInvalidType, "the types do not go together");
  // Unless both embeddings are given, all of the advanced layout is ignored.
  if (in.embedding == nullptr || out.embedding == nullptr) in.embedding = out.embedding = nullptr;
  require(!in.embedding || batches == 1 || (in.distance != 0 && out.distance != 0), "signals that are apart");
  math::Fourier work{.batches = batches, .inverse = toReal};
  std::copy(sizes.begin(), sizes.end(), work.sizes + 3 - rank);
  math::checkSize(work);
  const auto laidOut = [&](bool inPlace) {
    work.input = signalOf(in, sizes, toReal, inPlace && fromReal);
    work.output = signalOf(out, sizes, fromReal, inPlace && toReal);
    return work;
  };
  return {laidOut(false), laidOut(true)};
}

/// The forms in which a plan can be asked for. Each gives its transforms.
Transforms line(int n, cufftType type, int batches) {
  return describe<int>(1, &n, {typesOf(type)[0]}, {typesOf(type)[1]}, batches);
}

Transforms plane(int nx, int ny, cufftType type) {
  return describe<int>(2, std::array{nx, ny}.data(), {typesOf(type)[0]}, {typesOf(type)[1]}, 1);
}

Transforms space(int nx, int ny, int nz, cufftType type) {
  return describe<int>(3, std::array{nx, ny, nz}.data(), {typesOf(type)[0]}, {typesOf(type)[1]}, 1);
}

template <class Integer>
Transforms many(int rank, Integer* n, Integer* inEmbedding, Integer inStride, Integer inDistance, Integer* outEmbedding,
                Integer outStride, Integer outDistance, cufftType type, Integer batches) {
  return describe<Integer>(rank, n, {typesOf(type)[0], inEmbedding, inStride, inDistance},
                           {typesOf(type)[1], outEmbedding, outStride, outDistance}, batches);
}

/// Each form comes in four functions. Temporary memory is from the stream-ordered allocator, so no work area is needed.
template <auto kForm>
struct Planner;

template <class... Arguments, Transforms (*kForm)(Arguments...)>
struct Planner<kForm> {
  static void create(cufftHandle& handle, Arguments... arguments) {
    const Transforms transforms = kForm(arguments...);
    const Handle first = firstHandle();
    const auto plan = publish<Plan>();
    plan->transforms = transforms;
    handle = plan->handle() - first;
  }

  static void make(Plan& plan, Arguments... arguments, size_t* bytes) {
    plan.make(kForm(arguments...));
    storeIfWanted(bytes, 0);
  }

  static void estimate(Arguments... arguments, size_t& bytes) {
    kForm(arguments...);
    bytes = 0;
  }

  static void size(Plan&, Arguments... arguments, size_t& bytes) { estimate(arguments..., bytes); }
};

template <bool kKeep>
void planWithTypes(Plan& plan, int rank, long long* n, long long* inEmbedding, int64_t inStride, int64_t inDistance,
                   cudaDataType inType, long long* outEmbedding, int64_t outStride, int64_t outDistance,
                   cudaDataType outType, int64_t batches, size_t* bytes, cudaDataType executionType) {
  if (realOf(typeOf(executionType)) != realOf(typeOf(inType))) fail(kInvalidType, "the precisions differ");
  const Transforms transforms = describe<long long>(rank, n, {typeOf(inType), inEmbedding, inStride, inDistance},
                                                    {typeOf(outType), outEmbedding, outStride, outDistance}, batches);
  if (kKeep) plan.make(transforms);
  storeIfWanted(bytes, 0);
}

Version version() {
  return majorVersion() == 10 ? Version{10, 9, 0} : majorVersion() == 11 ? Version{11, 4, 1} : Version{12, 0, 0};
}

}  // namespace

template <>
struct Resolver<Plan> {
  static std::shared_ptr<Plan> resolve(uint64_t handle) {
    return lookUp<Plan>(firstHandle() + static_cast<uint32_t>(handle));
  }
};

int codeOf(Status status) {
  switch (status) {
    case Status::Ok: return CUFFT_SUCCESS;
    case Status::InvalidHandle: return CUFFT_INVALID_PLAN;
    case Status::OutOfMemory: return CUFFT_ALLOC_FAILED;
    case Status::InvalidValue: return CUFFT_INVALID_VALUE;
    case kInvalidSize: return CUFFT_INVALID_SIZE;
    case kInvalidType: return CUFFT_INVALID_TYPE;
    case Status::LaunchFailed: return CUFFT_EXEC_FAILED;
    case Status::NotInitialized: return CUFFT_SETUP_FAILED;
    case Status::NotSupported: return CUFFT_NOT_SUPPORTED;
    default: return CUFFT_INTERNAL_ERROR;
  }
}

void admit() {}

void cufftGetVersion(int& number) { number = version().major * 1000 + version().minor * 100 + version().patch; }
void cufftGetProperty(libraryPropertyType type, int& value) { value = version().property(type); }

void cufftCreate(cufftHandle& handle) {
  const Handle first = firstHandle();
  handle = publish<Plan>()->handle() - first;
}

constexpr auto cufftDestroy = destroy<Plan>;
void cufftSetStream(Plan& plan, cudaStream_t stream) { plan.stream = stream; }
void cufftSetWorkArea(Plan&, void*) {}
void cufftSetAutoAllocation(Plan&, int) {}

void cufftGetSize(Plan& plan, size_t& bytes) {
  plan.made();
  bytes = 0;
}

constexpr auto cufftPlan1d = Planner<line>::create;
constexpr auto cufftMakePlan1d = Planner<line>::make;
constexpr auto cufftEstimate1d = Planner<line>::estimate;
constexpr auto cufftGetSize1d = Planner<line>::size;
constexpr auto cufftPlan2d = Planner<plane>::create;
constexpr auto cufftMakePlan2d = Planner<plane>::make;
constexpr auto cufftEstimate2d = Planner<plane>::estimate;
constexpr auto cufftGetSize2d = Planner<plane>::size;
constexpr auto cufftPlan3d = Planner<space>::create;
constexpr auto cufftMakePlan3d = Planner<space>::make;
constexpr auto cufftEstimate3d = Planner<space>::estimate;
constexpr auto cufftGetSize3d = Planner<space>::size;
constexpr auto cufftPlanMany = Planner<many<int>>::create;
constexpr auto cufftMakePlanMany = Planner<many<int>>::make;
constexpr auto cufftEstimateMany = Planner<many<int>>::estimate;
constexpr auto cufftGetSizeMany = Planner<many<int>>::size;
constexpr auto cufftMakePlanMany64 = Planner<many<long long>>::make;
constexpr auto cufftGetSizeMany64 = Planner<many<long long>>::size;
constexpr auto cufftXtMakePlanMany = planWithTypes<true>;
constexpr auto cufftXtGetSizeMany = planWithTypes<false>;

void cufftXtSetJITCallback(Plan& plan, const char* name, const void* code, size_t bytes, cufftXtCallbackType type,
                           void** callerInfo) {
  // In the order of the types of callback. A function that is given no name has a standard one.
  constexpr std::pair<Type, const char*> kElements[] = {
      {Type::C32, "Complex"}, {Type::C64, "DoubleComplex"}, {Type::F32, "Real"}, {Type::F64, "DoubleReal"}};
  if (plan.transforms) fail(Status::InvalidHandle, "callbacks must be set before the plan is made");
  std::optional<math::Callback>& callback = plan.callbackOf(type);
  require(code != nullptr && bytes > 0, "code, not null");
  const auto [element, word] = kElements[type % std::size(kElements)];
  const bool stores = &callback == &plan.store;
  callback = {
      .name = name != nullptr && *name != 0 ? name : format("cufftJITCallback{}{}", stores ? "Store" : "Load", word),
      .code = std::string(static_cast<const char*>(code), bytes),
      .element = element,
      .stores = stores,
      .callerInfo = callerInfo != nullptr ? *callerInfo : nullptr};
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): the headers of CUDA 12 call it so.
constexpr auto __cufftXtSetJITCallback_12_7 = cufftXtSetJITCallback;

void cufftXtSetCallbackSharedSize(Plan& plan, cufftXtCallbackType type, size_t bytes) {
  constexpr size_t kMostBytes = 16 << 10;
  std::optional<math::Callback>& callback = plan.callbackOf(type);
  if (!callback) fail(Status::InvalidHandle, "the plan has no such callback");
  if (bytes > kMostBytes) fail(Status::OutOfMemory, "a callback can have {} bytes of shared memory", kMostBytes);
  callback->sharedBytes = bytes;
}

void cufftXtExec(Plan& plan, void* input, void* output, int direction) {
  const Transforms& transforms = plan.made();
  require(input != nullptr && output != nullptr, "data, not null");
  math::Fourier work = input == output ? transforms.inPlace : transforms.apart;
  if (isComplex(work.input.type) && isComplex(work.output.type)) {
    require(direction == CUFFT_FORWARD || direction == CUFFT_INVERSE, "a known direction");
    work.inverse = direction == CUFFT_INVERSE;
  }
  work.input.data = input;
  work.output.data = output;
  math::transform(plan.stream, work, plan.load, plan.store);
}

template <cufftType kType, class... Direction>
void execute(Plan& plan, void* input, void* output, Direction... direction) {
  if (plan.transforms &&
      typesOf(kType) != std::array{plan.transforms->apart.input.type, plan.transforms->apart.output.type}) {
    fail(Status::InvalidValue, "the plan is for another type of transform");
  }
  api::cufftXtExec(plan, input, output, (direction + ... + 0));
}

constexpr auto cufftExecC2C = execute<CUFFT_C2C, int>;
constexpr auto cufftExecZ2Z = execute<CUFFT_Z2Z, int>;
constexpr auto cufftExecR2C = execute<CUFFT_R2C>;
constexpr auto cufftExecD2Z = execute<CUFFT_D2Z>;
constexpr auto cufftExecC2R = execute<CUFFT_C2R>;
constexpr auto cufftExecZ2D = execute<CUFFT_Z2D>;

}  // namespace rewarp::api

#include "library.exports"
