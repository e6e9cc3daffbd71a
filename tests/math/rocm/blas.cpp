// rocBLAS and rocSOLVER.

#include <concepts>
#include <vector>

#include "math/fortran.h"
#include "stand_in.h"

struct rocblas_handle_object : Context {};

namespace {

using rewarp::math::Fortran;

/// Matrices that are `stride` elements apart, or without one an array of addresses.
struct Batch {
  const void* data;
  int leading;
  int64_t stride = -1;

  const void* address(int index, Type type) const {
    if (stride < 0) return static_cast<void* const*>(reach(data))[index];
    return static_cast<const char*>(data) + index * stride * bytesOf(type);
  }

  void* at(int index, Type type) const { return reach(address(index, type)); }
};

Type typeOf(rocblas_datatype type) {
  if (type == rocblas_datatype_f16_r) return Type::F16;
  if (type == rocblas_datatype_bf16_r) return Type::BF16;
  if (type == rocblas_datatype_f32_r) return Type::F32;
  if (type == rocblas_datatype_f64_r) return Type::F64;
  if (type == rocblas_datatype_f32_c) return Type::C32;
  if (type == rocblas_datatype_f64_c) return Type::C64;
  REQUIRE(type == rocblas_datatype_i8_r || type == rocblas_datatype_i32_r);
  return type == rocblas_datatype_i8_r ? Type::I8 : Type::I32;
}

char letter(rocblas_operation operation) { return "NTC"[static_cast<int>(operation) - 111]; }
char letter(rocblas_fill fill) { return "UL"[static_cast<int>(fill) - 121]; }
char letter(rocblas_diagonal diagonal) { return "NU"[static_cast<int>(diagonal) - 131]; }
char letter(rocblas_side side) { return "LR"[static_cast<int>(side) - 141]; }

rocblas_status each(const char* name, rocblas_handle handle, int count, const std::function<void(int)>& work) {
  if (!accepts(name)) return rocblas_status_not_implemented;
  const Turn turn(handle->stream);
  for (int i = 0; i < count; ++i) work(i);
  return {};
}

rocblas_status multiply(const char* name, rocblas_handle h, rocblas_operation opA, rocblas_operation opB, int m, int n,
                        int k, const void* alpha, Batch a, Batch b, const void* beta, Batch c, Batch d, int count,
                        Type input, Type output, Type compute) {
  const bool widens =
      compute == Type::F32 ? input == Type::F16 || input == Type::BF16 : compute == Type::I32 && input == Type::I8;
  if ((input != compute && !widens) || (output != input && output != compute)) return rocblas_status_not_implemented;
  return each(name, h, count, [&](int i) {
    const View result = View::of(d.address(i, output), output, d.leading, m, n);
    gemm(m, n, k, h->factor(alpha, compute),
         View::of(a.address(i, input), input, a.leading, m, k, static_cast<int>(opA)),
         View::of(b.address(i, input), input, b.leading, k, n, static_cast<int>(opB)), h->factor(beta, compute),
         View::of(c.address(i, output), output, c.leading, m, n),
         [&](int64_t row, int64_t column, Number value) { result.set(row, column, value); });
  });
}

rocblas_status trsm(const char* name, Type type, rocblas_handle h, rocblas_side side, rocblas_fill fill,
                    rocblas_operation operation, rocblas_diagonal diagonal, int m, int n, const void* alpha, Batch a,
                    Batch b, int count) {
  requirePlace(alpha, h->factorsOnDevice);
  return each(name, h, count, [&](int i) {
    Fortran(type, "trsm")(letter(side), letter(fill), letter(operation), letter(diagonal), m, n,
                          h->factorsOnDevice ? reach(alpha) : alpha, a.at(i, type), a.leading, b.at(i, type),
                          b.leading);
  });
}

rocblas_status getrf(const char* name, Type type, rocblas_handle h, int m, int n, Batch a, Batch pivots, int* info,
                     int count) {
  return each(name, h, count, [&](int i) {
    Fortran(type, "getrf")(m, n, a.at(i, type), a.leading, pivots.at(i, Type::I32), reach(info + i));
  });
}

/// For the routines of LAPACK whose `info` can only report a bad argument.
template <class... Arguments>
void lapack(const Fortran& routine, Arguments... arguments) {
  int info = 0;
  routine(arguments..., &info);
  REQUIRE(info == 0);
}

rocblas_status getrs(const char* name, Type type, rocblas_handle h, rocblas_operation operation, int n, int columns,
                     Batch a, Batch pivots, Batch b, int count) {
  return each(name, h, count, [&](int i) {
    lapack({type, "getrs"}, letter(operation), n, columns, a.at(i, type), a.leading, pivots.at(i, Type::I32),
           b.at(i, type), b.leading);
  });
}

rocblas_status potrf(const char* name, Type type, rocblas_handle h, rocblas_fill fill, int n, Batch a, int* info,
                     int count) {
  return each(name, h, count,
              [&](int i) { Fortran(type, "potrf")(letter(fill), n, a.at(i, type), a.leading, reach(info + i)); });
}

rocblas_status potrs(const char* name, Type type, rocblas_handle h, rocblas_fill fill, int n, int columns, Batch a,
                     Batch b, int count) {
  return each(name, h, count, [&](int i) {
    lapack({type, "potrs"}, letter(fill), n, columns, a.at(i, type), a.leading, b.at(i, type), b.leading);
  });
}

constexpr int kRoom = 1 << 12;
Number work[kRoom];

void* reached(const void* address) { return reach(address); }
auto reached(std::integral auto number) { return number; }

template <class... Arguments>
rocblas_status withWorkspace(const char* name, rocblas_handle h, const Fortran& routine, Arguments... arguments) {
  return each(name, h, 1, [&](int) { lapack(routine, reached(arguments)..., +work, kRoom); });
}

rocblas_status eigen(const char* name, Type type, rocblas_handle h, rocblas_evect job, rocblas_fill fill, int n,
                     Batch a, Batch values, Batch offDiagonal, int* info, int count) {
  REQUIRE(job == rocblas_evect_original || job == rocblas_evect_none);
  return each(name, h, count, [&](int i) {
    requirePlace(static_cast<const char*>(offDiagonal.address(i, realOf(type))) + n * bytesOf(realOf(type)) - 1, true);
    const auto call = [&](auto... last) {
      Fortran(type, "syev", "heev")(job == rocblas_evect_none ? 'N' : 'V', letter(fill), n, a.at(i, type), a.leading,
                                    values.at(i, realOf(type)), +work, kRoom, last...);
    };
    isComplex(type) ? call(std::vector<double>(3 * n).data(), reach(info + i)) : call(reach(info + i));
  });
}

}  // namespace

rocblas_status rocblas_create_handle(rocblas_handle* handle) { return create<rocblas_status>(handle); }

rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) {
  handle->stream = stream;
  return {};
}

rocblas_status rocblas_set_pointer_mode(rocblas_handle handle, rocblas_pointer_mode mode) {
  handle->factorsOnDevice = mode == rocblas_pointer_mode_device;
  return {};
}

rocblas_status rocblas_set_atomics_mode(rocblas_handle, rocblas_atomics_mode) { return {}; }

rocblas_status rocblas_gemm_strided_batched_ex(rocblas_handle h, rocblas_operation opA, rocblas_operation opB, int m,
                                               int n, int k, const void* alpha, const void* a, rocblas_datatype typeA,
                                               int lda, int64_t strideA, const void* b, rocblas_datatype typeB, int ldb,
                                               int64_t strideB, const void* beta, const void* c, rocblas_datatype typeC,
                                               int ldc, int64_t strideC, const void* d, rocblas_datatype typeD, int ldd,
                                               int64_t strideD, int count, rocblas_datatype compute, rocblas_gemm_algo,
                                               int32_t, uint32_t) {
  REQUIRE(typeA == typeB && typeC == typeD);
  return multiply(__func__, h, opA, opB, m, n, k, alpha, {a, lda, strideA}, {b, ldb, strideB}, beta, {c, ldc, strideC},
                  {d, ldd, strideD}, count, typeOf(typeA), typeOf(typeD), typeOf(compute));
}

rocblas_status rocblas_gemm_batched_ex(rocblas_handle h, rocblas_operation opA, rocblas_operation opB, int m, int n,
                                       int k, const void* alpha, const void* a, rocblas_datatype typeA, int lda,
                                       const void* b, rocblas_datatype typeB, int ldb, const void* beta, const void* c,
                                       rocblas_datatype typeC, int ldc, const void* d, rocblas_datatype typeD, int ldd,
                                       int count, rocblas_datatype compute, rocblas_gemm_algo, int32_t, uint32_t) {
  REQUIRE(typeA == typeB && typeC == typeD);
  return multiply(__func__, h, opA, opB, m, n, k, alpha, {a, lda}, {b, ldb}, beta, {c, ldc}, {d, ldd}, count,
                  typeOf(typeA), typeOf(typeD), typeOf(compute));
}

// clang-format off
TYPED(rocblas_status, rocblas_, trsm_strided_batched,
      (rocblas_handle h, rocblas_side side, rocblas_fill fill, rocblas_operation op, rocblas_diagonal unit, int m,
       int n, const void* alpha, const void* a, int lda, int64_t strideA, const void* b, int ldb, int64_t strideB,
       int count),
      return trsm(__func__, type, h, side, fill, op, unit, m, n, alpha, {a, lda, strideA}, {b, ldb, strideB}, count);)
TYPED(rocblas_status, rocblas_, trsm_batched,
      (rocblas_handle h, rocblas_side side, rocblas_fill fill, rocblas_operation op, rocblas_diagonal unit, int m,
       int n, const void* alpha, const void* a, int lda, const void* b, int ldb, int count),
      return trsm(__func__, type, h, side, fill, op, unit, m, n, alpha, {a, lda}, {b, ldb}, count);)

TYPED(rocblas_status, rocsolver_, getrf_strided_batched,
      (rocblas_handle h, int m, int n, const void* a, int lda, int64_t strideA, const void* p, int64_t strideP,
       int* info, int count),
      return getrf(__func__, type, h, m, n, {a, lda, strideA}, {p, 1, strideP}, info, count);)
TYPED(rocblas_status, rocsolver_, getrf_batched,
      (rocblas_handle h, int m, int n, const void* a, int lda, const void* p, int64_t strideP, int* info, int count),
      return getrf(__func__, type, h, m, n, {a, lda}, {p, 1, strideP}, info, count);)
TYPED(rocblas_status, rocsolver_, getrs_strided_batched,
      (rocblas_handle h, rocblas_operation op, int n, int nrhs, const void* a, int lda, int64_t strideA, const void* p,
       int64_t strideP, const void* b, int ldb, int64_t strideB, int count),
      return getrs(__func__, type, h, op, n, nrhs, {a, lda, strideA}, {p, 1, strideP}, {b, ldb, strideB}, count);)
TYPED(rocblas_status, rocsolver_, getrs_batched,
      (rocblas_handle h, rocblas_operation op, int n, int nrhs, const void* a, int lda, const void* p, int64_t strideP,
       const void* b, int ldb, int count),
      return getrs(__func__, type, h, op, n, nrhs, {a, lda}, {p, 1, strideP}, {b, ldb}, count);)

TYPED(rocblas_status, rocsolver_, potrf_strided_batched,
      (rocblas_handle h, rocblas_fill fill, int n, const void* a, int lda, int64_t strideA, int* info, int count),
      return potrf(__func__, type, h, fill, n, {a, lda, strideA}, info, count);)
TYPED(rocblas_status, rocsolver_, potrf_batched,
      (rocblas_handle h, rocblas_fill fill, int n, const void* a, int lda, int* info, int count),
      return potrf(__func__, type, h, fill, n, {a, lda}, info, count);)
TYPED(rocblas_status, rocsolver_, potrs_strided_batched,
      (rocblas_handle h, rocblas_fill fill, int n, int nrhs, const void* a, int lda, int64_t strideA, const void* b,
       int ldb, int64_t strideB, int count),
      return potrs(__func__, type, h, fill, n, nrhs, {a, lda, strideA}, {b, ldb, strideB}, count);)
TYPED(rocblas_status, rocsolver_, potrs_batched,
      (rocblas_handle h, rocblas_fill fill, int n, int nrhs, const void* a, int lda, const void* b, int ldb, int count),
      return potrs(__func__, type, h, fill, n, nrhs, {a, lda}, {b, ldb}, count);)

TYPED(rocblas_status, rocsolver_, geqrf, (rocblas_handle h, int m, int n, const void* a, int lda, const void* tau),
      return withWorkspace(__func__, h, {type, "geqrf"}, m, n, a, lda, tau);)

#define FORM_Q (rocblas_handle h, int m, int n, int k, const void* a, int lda, const void* tau), \
  return withWorkspace(__func__, h, {type, "orgqr", "ungqr"}, m, n, k, a, lda, tau);
REAL(rocblas_status, rocsolver_, orgqr, FORM_Q)
COMPLEX(rocblas_status, rocsolver_, ungqr, FORM_Q)

#define APPLY_Q (rocblas_handle h, rocblas_side side, rocblas_operation op, int m, int n, int k, const void* a, \
                 int lda, const void* tau, const void* c, int ldc), \
  return withWorkspace(__func__, h, {type, "ormqr", "unmqr"}, letter(side), letter(op), m, n, k, a, lda, tau, c, ldc);
REAL(rocblas_status, rocsolver_, ormqr, APPLY_Q)
COMPLEX(rocblas_status, rocsolver_, unmqr, APPLY_Q)

#define EIGEN (rocblas_handle h, rocblas_evect job, rocblas_fill fill, int n, const void* a, int lda, int64_t strideA, \
               const void* d, int64_t strideD, const void* e, int64_t strideE, int* info, int count), \
  return eigen(__func__, type, h, job, fill, n, {a, lda, strideA}, {d, 1, strideD}, {e, 1, strideE}, info, count);
REAL(rocblas_status, rocsolver_, syevd_strided_batched, EIGEN)
COMPLEX(rocblas_status, rocsolver_, heevd_strided_batched, EIGEN)
// clang-format on
