// Factorisations, through rocSOLVER.

#include <cuda.h>

#include <algorithm>

#include "math/rocm/providers.h"
#include "math/rocm/session.h"

namespace rewarp::math::rocm {
namespace {

using Work = std::function<void(Session&, rocblas_handle)>;

bool suits(const Region& region) {
  return region.data != nullptr && !region.empty() &&
         std::max({region.leading, region.columns, region.batches}) <= INT32_MAX;
}

bool suitsAsPivots(const Region& pivots) { return suits(pivots) && pivots.type == Type::I32; }
bool isSingle(const Region& a) { return a.batches == 1 && !a.indirect; }

bool solveWith(Stream stream, std::initializer_list<Region> matrices, const Work& work) {
  if (matrices.begin()->type > Type::C64 || !std::ranges::all_of(matrices, suits)) return false;
  return attempt(stream, Part::Solver, [&](Session& session) {
    Session blas = session.with(Part::Blas);
    work(session, blasHandle(blas));
  });
}

/// For the routines that cannot fail, of which only NVIDIA's have an `info`.
void clear(Stream stream, int* info, int64_t count = 1) {
  if (info != nullptr) check(cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(info), 0, count, stream), "store a result");
}

}  // namespace

bool factorLu(Stream stream, const Region& a, const Region& pivots, int* info) {
  return info != nullptr && suitsAsPivots(pivots) &&
         solveWith(stream, {a}, [&](Session& session, rocblas_handle handle) {
           if (a.indirect) {
             return session.run(rocsolver_getrf_batched[a.type], handle, a.rows, a.columns, a.data, a.leading,
                                pivots.data, pivots.batchStride, info, a.batches);
           }
           session.run(rocsolver_getrf_strided_batched[a.type], handle, a.rows, a.columns, a.data, a.leading,
                       a.batchStride, pivots.data, pivots.batchStride, info, a.batches);
         });
}

bool solveLu(Stream stream, char operation, const Region& a, const Region& pivots, const Region& b, int* info) {
  return suitsAsPivots(pivots) && solveWith(stream, {a, b}, [&](Session& session, rocblas_handle handle) {
           if (a.indirect) {
             session.run(rocsolver_getrs_batched[a.type], handle, operationOf(operation), a.rows, b.columns, a.data,
                         a.leading, pivots.data, pivots.batchStride, b.data, b.leading, a.batches);
           } else {
             session.run(rocsolver_getrs_strided_batched[a.type], handle, operationOf(operation), a.rows, b.columns,
                         a.data, a.leading, a.batchStride, pivots.data, pivots.batchStride, b.data, b.leading,
                         b.batchStride, a.batches);
           }
           clear(stream, info, a.batches);
         });
}

bool factorCholesky(Stream stream, char triangle, const Region& a, int* info) {
  return info != nullptr && solveWith(stream, {a}, [&](Session& session, rocblas_handle handle) {
           if (a.indirect) {
             return session.run(rocsolver_potrf_batched[a.type], handle, fillOf(triangle), a.rows, a.data, a.leading,
                                info, a.batches);
           }
           session.run(rocsolver_potrf_strided_batched[a.type], handle, fillOf(triangle), a.rows, a.data, a.leading,
                       a.batchStride, info, a.batches);
         });
}

bool solveCholesky(Stream stream, char triangle, const Region& a, const Region& b, int* info) {
  return solveWith(stream, {a, b}, [&](Session& session, rocblas_handle handle) {
    if (a.indirect) {
      session.run(rocsolver_potrs_batched[a.type], handle, fillOf(triangle), a.rows, b.columns, a.data, a.leading,
                  b.data, b.leading, a.batches);
    } else {
      session.run(rocsolver_potrs_strided_batched[a.type], handle, fillOf(triangle), a.rows, b.columns, a.data,
                  a.leading, a.batchStride, b.data, b.leading, b.batchStride, a.batches);
    }
    clear(stream, info);
  });
}

bool factorQr(Stream stream, const Region& a, const Region& tau, int* info) {
  return isSingle(a) && solveWith(stream, {a, tau}, [&](Session& session, rocblas_handle handle) {
           session.run(rocsolver_geqrf[a.type], handle, a.rows, a.columns, a.data, a.leading, tau.data);
           clear(stream, info);
         });
}

bool formQ(Stream stream, const Region& a, const Region& tau, int* info) {
  return isSingle(a) && solveWith(stream, {a, tau}, [&](Session& session, rocblas_handle handle) {
           session.run((isComplex(a.type) ? rocsolver_ungqr : rocsolver_orgqr)[a.type], handle, a.rows, a.columns,
                       tau.rows, a.data, a.leading, tau.data);
           clear(stream, info);
         });
}

bool applyQ(Stream stream, char side, char operation, const Region& a, const Region& tau, const Region& c, int* info) {
  return isSingle(a) && solveWith(stream, {a, tau, c}, [&](Session& session, rocblas_handle handle) {
           // rocSOLVER changes the reflectors for a moment, and another stream may be reading them.
           const size_t size = bytesOf(a.type);
           const Scratch copy(stream, a.rows * a.columns * size);
           copyRows(stream, copy.data(), a.rows * size, a.data, a.leading * size, a.rows * size, a.columns);
           session.run((isComplex(a.type) ? rocsolver_unmqr : rocsolver_ormqr)[a.type], handle, sideOf(side),
                       operationOf(operation), c.rows, c.columns, tau.rows, copy.data(), a.rows, tau.data, c.data,
                       c.leading);
           clear(stream, info);
         });
}

bool eigenHermitian(Stream stream, bool vectors, char triangle, const Region& a, const Region& values, int* info) {
  return info != nullptr && !a.indirect && solveWith(stream, {a, values}, [&](Session& session, rocblas_handle handle) {
           const Scratch offDiagonal(stream, a.rows * a.batches * bytesOf(values.type));
           session.run((isComplex(a.type) ? rocsolver_heevd_strided_batched : rocsolver_syevd_strided_batched)[a.type],
                       handle, vectors ? rocblas_evect_original : rocblas_evect_none, fillOf(triangle), a.rows, a.data,
                       a.leading, a.batchStride, values.data, values.batchStride, offDiagonal.data(), a.rows, info,
                       a.batches);
         });
}

}  // namespace rewarp::math::rocm
