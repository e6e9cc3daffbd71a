// FFTW's interface, as far as cuFFTW has it. Each way to ask for a plan is a special case of the next: by sizes, by an
// array of sizes, "many" with embeddings, and "guru" with a stride for each dimension. The flags are hints.

#include <cufftw.h>

#include <array>
#include <new>

#include "api/cufftw/plan.h"

namespace rewarp::api {
namespace {

constexpr std::align_val_t kAlignment{64};

/// The planners from the type kIn to kOut. Those between complex types take a sign before their flags.
template <Type kIn, Type kOut, class... Sign>
struct Planner {
  static void* plan(Dimensions transformed, Dimensions repeated, void* in, void* out, Sign... sign) {
    require(((sign == FFTW_FORWARD || sign == FFTW_BACKWARD) && ...), "a known sign");
    return handleOf(*publish<FftwPlan>(Problem{.inType = kIn,
                                               .outType = kOut,
                                               .transformed = std::move(transformed),
                                               .repeated = std::move(repeated),
                                               .input = in,
                                               .output = out,
                                               .inverse = ((sign == FFTW_BACKWARD) || ... || !isComplex(kOut))}));
  }

  template <class Given>
  static void* guru(int rank, const Given* sizes, int batchRank, const Given* batches, void* in, void* out,
                    Sign... sign, unsigned /*flags*/) {
    require(rank >= 0 && batchRank >= 0, "ranks that are not negative");
    const auto read = [](std::span<const Given> given) {
      Dimensions dimensions;
      for (const Given& each : given) dimensions.push_back({.size = each.n, .inStride = each.is, .outStride = each.os});
      return dimensions;
    };
    return plan(read(arrayOf(sizes, rank)), read(arrayOf(batches, batchRank)), in, out, sign...);
  }

  static void* many(int rank, const int* n, int batches, void* in, const int* inEmbedding, int inStride, int inDistance,
                    void* out, const int* outEmbedding, int outStride, int outDistance, Sign... sign,
                    unsigned /*flags*/) {
    require(rank >= 0, "a rank that is not negative");
    const std::span<const int> sizes = arrayOf(n, rank);
    // Without an embedding, a spectrum's rows are halved, and real rows in place are padded to the same length.
    const auto room = [&](Type type, const int* embedding, int d) -> int64_t {
      if (embedding != nullptr) return embedding[d];
      if (kIn == kOut || d < rank - 1) return sizes[d];
      return isComplex(type) ? sizes[d] / 2 + 1 : in == out ? 2 * (sizes[d] / 2 + 1) : sizes[d];
    };
    Dimensions transformed(rank);
    Dimension next{.inStride = inStride, .outStride = outStride};
    for (int d = rank - 1; d >= 0; --d) {
      next.size = sizes[d];
      transformed[d] = next;
      next.inStride *= room(kIn, inEmbedding, d);
      next.outStride *= room(kOut, outEmbedding, d);
    }
    return plan(transformed, {{.size = batches, .inStride = inDistance, .outStride = outDistance}}, in, out, sign...);
  }

  static void* any(int rank, const int* n, void* in, void* out, Sign... sign, unsigned flags) {
    return many(rank, n, /*batches*/ 1, in, nullptr, 1, 0, out, nullptr, 1, 0, sign..., flags);
  }

  static void* line(int n, void* in, void* out, Sign... sign, unsigned flags) {
    return any(1, &n, in, out, sign..., flags);
  }

  static void* plane(int n0, int n1, void* in, void* out, Sign... sign, unsigned flags) {
    return any(2, std::array{n0, n1}.data(), in, out, sign..., flags);
  }

  static void* space(int n0, int n1, int n2, void* in, void* out, Sign... sign, unsigned flags) {
    return any(3, std::array{n0, n1, n2}.data(), in, out, sign..., flags);
  }

  static void execute(FftwPlan& plan, void* in, void* out) {
    require(plan.problem().inType == kIn && plan.problem().outType == kOut, "a plan for this type of transform");
    plan.execute(in, out);
  }
};

using Z2Z = Planner<Type::C64, Type::C64, int>;
using D2Z = Planner<Type::F64, Type::C64>;
using Z2D = Planner<Type::C64, Type::F64>;
using C2C = Planner<Type::C32, Type::C32, int>;
using R2C = Planner<Type::F32, Type::C32>;
using C2R = Planner<Type::C32, Type::F32>;

}  // namespace

// These functions have no status: a planner that fails gives null.
int codeOf(Status) { return 0; }
void admit() {}

constexpr auto fftw_plan_dft_1d = Z2Z::line;
constexpr auto fftw_plan_dft_2d = Z2Z::plane;
constexpr auto fftw_plan_dft_3d = Z2Z::space;
constexpr auto fftw_plan_dft = Z2Z::any;
constexpr auto fftw_plan_many_dft = Z2Z::many;
constexpr auto fftw_plan_guru_dft = Z2Z::guru<fftw_iodim>;
constexpr auto fftw_plan_guru64_dft = Z2Z::guru<fftw_iodim64>;
constexpr auto fftw_execute_dft = Z2Z::execute;

constexpr auto fftw_plan_dft_r2c_1d = D2Z::line;
constexpr auto fftw_plan_dft_r2c_2d = D2Z::plane;
constexpr auto fftw_plan_dft_r2c_3d = D2Z::space;
constexpr auto fftw_plan_dft_r2c = D2Z::any;
constexpr auto fftw_plan_many_dft_r2c = D2Z::many;
constexpr auto fftw_plan_guru_dft_r2c = D2Z::guru<fftw_iodim>;
constexpr auto fftw_plan_guru64_dft_r2c = D2Z::guru<fftw_iodim64>;
constexpr auto fftw_execute_dft_r2c = D2Z::execute;

constexpr auto fftw_plan_dft_c2r_1d = Z2D::line;
constexpr auto fftw_plan_dft_c2r_2d = Z2D::plane;
constexpr auto fftw_plan_dft_c2r_3d = Z2D::space;
constexpr auto fftw_plan_dft_c2r = Z2D::any;
constexpr auto fftw_plan_many_dft_c2r = Z2D::many;
constexpr auto fftw_plan_guru_dft_c2r = Z2D::guru<fftw_iodim>;
constexpr auto fftw_plan_guru64_dft_c2r = Z2D::guru<fftw_iodim64>;
constexpr auto fftw_execute_dft_c2r = Z2D::execute;

constexpr auto fftwf_plan_dft_1d = C2C::line;
constexpr auto fftwf_plan_dft_2d = C2C::plane;
constexpr auto fftwf_plan_dft_3d = C2C::space;
constexpr auto fftwf_plan_dft = C2C::any;
constexpr auto fftwf_plan_many_dft = C2C::many;
constexpr auto fftwf_plan_guru_dft = C2C::guru<fftw_iodim>;
constexpr auto fftwf_plan_guru64_dft = C2C::guru<fftw_iodim64>;
constexpr auto fftwf_execute_dft = C2C::execute;

constexpr auto fftwf_plan_dft_r2c_1d = R2C::line;
constexpr auto fftwf_plan_dft_r2c_2d = R2C::plane;
constexpr auto fftwf_plan_dft_r2c_3d = R2C::space;
constexpr auto fftwf_plan_dft_r2c = R2C::any;
constexpr auto fftwf_plan_many_dft_r2c = R2C::many;
constexpr auto fftwf_plan_guru_dft_r2c = R2C::guru<fftw_iodim>;
constexpr auto fftwf_plan_guru64_dft_r2c = R2C::guru<fftw_iodim64>;
constexpr auto fftwf_execute_dft_r2c = R2C::execute;

constexpr auto fftwf_plan_dft_c2r_1d = C2R::line;
constexpr auto fftwf_plan_dft_c2r_2d = C2R::plane;
constexpr auto fftwf_plan_dft_c2r_3d = C2R::space;
constexpr auto fftwf_plan_dft_c2r = C2R::any;
constexpr auto fftwf_plan_many_dft_c2r = C2R::many;
constexpr auto fftwf_plan_guru_dft_c2r = C2R::guru<fftw_iodim>;
constexpr auto fftwf_plan_guru64_dft_c2r = C2R::guru<fftw_iodim64>;
constexpr auto fftwf_execute_dft_c2r = C2R::execute;

void fftw_execute(FftwPlan& plan) { plan.execute(plan.problem().input, plan.problem().output); }
constexpr auto fftw_destroy_plan = destroyIfAny<FftwPlan>;
void* fftw_malloc(size_t bytes) { return ::operator new(bytes, kAlignment, std::nothrow); }
void fftw_free(void* memory) { ::operator delete(memory, kAlignment); }

// Plans are not searched for, so there is no time to limit, no wisdom to keep, and nothing to clean up.
void fftw_set_timelimit(double /*seconds*/) {}
void fftw_export_wisdom_to_file(FILE*) {}
int fftw_import_wisdom_from_file(FILE*) { return 0; }
void fftw_cleanup() {}

constexpr auto fftwf_execute = fftw_execute;
constexpr auto fftwf_destroy_plan = fftw_destroy_plan;
constexpr auto fftwf_malloc = fftw_malloc;
constexpr auto fftwf_free = fftw_free;
constexpr auto fftwf_set_timelimit = fftw_set_timelimit;
constexpr auto fftwf_export_wisdom_to_file = fftw_export_wisdom_to_file;
constexpr auto fftwf_import_wisdom_from_file = fftw_import_wisdom_from_file;
constexpr auto fftwf_cleanup = fftw_cleanup;

}  // namespace rewarp::api

#include "library.exports"
