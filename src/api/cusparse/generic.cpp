// The operations of the generic interface. Only the solves need an analysis. Preprocessing is a hint, as is the
// choice of an algorithm.

#include <optional>

#include "api/cusparse/library.h"

namespace rewarp::api {
namespace {

struct Solve : Object {
  static constexpr const char* kNoun = "descriptor of a triangular solve";

  std::optional<math::Triangle> analysed;
};

struct SparseProduct : Object {
  static constexpr const char* kNoun = "descriptor of a sparse product";

  std::shared_ptr<math::Entries> result;
};

using Address = const void*;

/// The steps that come before an operation whose parameters, after the handle, are `Parameters`.
template <class... Parameters>
struct Before {
  static void size(Session&, Parameters..., size_t& bytes) { bytes = kBufferBytes; }
  static void prepare(Session&, Parameters..., void*) {}
};

void resize(Sparse& matrix, size_t count) {
  matrix.count = count;
  matrix.fitRegions();
}

void requireSameShape(const Sparse& a, const Dense& b) {
  require(a.height() == b.height() && a.width() == b.width(), "matrices of the same sizes");
  if (a.values.batches != 1 || b.region.batches != 1) fail(Status::NotSupported, "batches cannot be converted");
}

}  // namespace

void cusparseSpMM(Session& session, int opA, int opB, const void* alpha, SparseMatrix& a, DenseMatrix& b,
                  const void* beta, DenseMatrix& c, cudaDataType compute, int, void*) {
  math::multiply(session.stream, session.scalar(alpha, typeOf(compute)), applied<Sparse>(opA, a),
                 applied<Dense>(opB, b), session.scalar(beta, typeOf(compute)), c);
}

void cusparseSpMV(Session& session, int operation, const void* alpha, SparseMatrix& a, DenseMatrix& x, const void* beta,
                  DenseMatrix& y, cudaDataType compute, int algorithm, void* buffer) {
  cusparseSpMM(session, operation, CUSPARSE_OPERATION_NON_TRANSPOSE, alpha, a, x, beta, y, compute, algorithm, buffer);
}

void cusparseSDDMM(Session& session, int opA, int opB, const void* alpha, DenseMatrix& a, DenseMatrix& b,
                   const void* beta, SparseMatrix& c, cudaDataType compute, int, void*) {
  math::multiply(session.stream, session.scalar(alpha, typeOf(compute)), applied<Dense>(opA, a), applied<Dense>(opB, b),
                 session.scalar(beta, typeOf(compute)), c);
}

/// The matrix's values, triangle and diagonal are read now, so one descriptor can serve for both L and U.
void cusparseSpSM_analysis(Session& session, int opA, int /*opB*/, Address /*alpha*/, SparseMatrix& a, Address /*b*/,
                           Address /*x*/, int /*compute*/, int /*algorithm*/, Solve& solve, void* /*buffer*/) {
  solve.analysed = math::triangleOf(session.stream, applied<Sparse>(opA, a));
}

void cusparseSpSV_analysis(Session& session, int operation, Address alpha, SparseMatrix& a, Address b, Address x,
                           int compute, int algorithm, Solve& solve, void* buffer) {
  cusparseSpSM_analysis(session, operation, CUSPARSE_OPERATION_NON_TRANSPOSE, alpha, a, b, x, compute, algorithm, solve,
                        buffer);
}

void cusparseSpSM_solve(Session& session, int /*opA*/, int opB, const void* alpha, SparseMatrix& /*a*/, DenseMatrix& b,
                        DenseMatrix& x, cudaDataType compute, int /*algorithm*/, Solve& solve) {
  if (!solve.analysed) fail(Status::NotInitialized, "the solve has not been analysed");
  math::solve(session.stream, session.scalar(alpha, typeOf(compute)), *solve.analysed, applied<Dense>(opB, b), x);
}

void cusparseSpSV_solve(Session& session, int operation, const void* alpha, SparseMatrix& a, DenseMatrix& b,
                        DenseMatrix& x, cudaDataType compute, int algorithm, Solve& solve) {
  cusparseSpSM_solve(session, operation, CUSPARSE_OPERATION_NON_TRANSPOSE, alpha, a, b, x, compute, algorithm, solve);
}

using BeforeSpMV = Before<int, Address, SparseMatrix&, DenseMatrix&, Address, DenseMatrix&, int, int>;
using BeforeSpMM = Before<int, int, Address, SparseMatrix&, DenseMatrix&, Address, DenseMatrix&, int, int>;
using BeforeSddmm = Before<int, int, Address, DenseMatrix&, DenseMatrix&, Address, SparseMatrix&, int, int>;
using BeforeSpSV = Before<int, Address, SparseMatrix&, Address, Address, int, int, Solve&>;
using BeforeSpSM = Before<int, int, Address, SparseMatrix&, Address, Address, int, int, Solve&>;
constexpr auto cusparseSpMV_bufferSize = BeforeSpMV::size;
constexpr auto cusparseSpMV_preprocess = BeforeSpMV::prepare;
constexpr auto cusparseSpMM_bufferSize = BeforeSpMM::size;
constexpr auto cusparseSpMM_preprocess = BeforeSpMM::prepare;
constexpr auto cusparseSDDMM_bufferSize = BeforeSddmm::size;
constexpr auto cusparseSDDMM_preprocess = BeforeSddmm::prepare;
constexpr auto cusparseSpSV_createDescr = create<Solve, cusparseSpSVDescr_t>;
constexpr auto cusparseSpSV_destroyDescr = destroyIfAny<Solve>;
constexpr auto cusparseSpSV_bufferSize = BeforeSpSV::size;
constexpr auto cusparseSpSM_createDescr = create<Solve, cusparseSpSMDescr_t>;
constexpr auto cusparseSpSM_destroyDescr = destroyIfAny<Solve>;
constexpr auto cusparseSpSM_bufferSize = BeforeSpSM::size;

constexpr auto cusparseSpGEMM_createDescr = create<SparseProduct, cusparseSpGEMMDescr_t>;
constexpr auto cusparseSpGEMM_destroyDescr = destroyIfAny<SparseProduct>;

void cusparseSpGEMM_workEstimation(Session&, int, int, Address, SparseMatrix&, SparseMatrix&, Address, SparseMatrix&,
                                   int, int, SparseProduct&, size_t& bytes, void*) {
  bytes = kBufferBytes;
}

void cusparseSpGEMM_compute(Session& session, int opA, int opB, Address, SparseMatrix& a, SparseMatrix& b, Address,
                            SparseMatrix& c, int, int, SparseProduct& product, size_t& bytes, void* buffer) {
  const Sparse left = applied<Sparse>(opA, a), right = applied<Sparse>(opB, b);
  require(left.height() == c.rows && right.width() == c.columns, "matrices whose sizes agree");
  bytes = kBufferBytes;
  if (buffer == nullptr) return;
  product.result = math::product(session.stream, left, right);
  await(session);
  resize(c, product.result->size());
}

void cusparseSpGEMM_copy(Session& session, int, int, const void* alpha, SparseMatrix&, SparseMatrix&, const void* beta,
                         SparseMatrix& c, cudaDataType compute, int, SparseProduct& product) {
  require(product.result != nullptr, "a product that has been computed");
  require(c.count == 0 || (c.major.data && c.minor.data && c.values.data), "the arrays of the result, not null");
  math::assign(session.stream, c, product.result, session.scalar(alpha, typeOf(compute)),
               session.scalar(beta, typeOf(compute)));
}

constexpr auto cusparseSparseToDense_bufferSize = Before<SparseMatrix&, DenseMatrix&, int>::size;
constexpr auto cusparseDenseToSparse_bufferSize = Before<DenseMatrix&, SparseMatrix&, int>::size;

void cusparseSparseToDense(Session& session, SparseMatrix& a, DenseMatrix& b, int, void*) {
  requireSameShape(a, b);
  math::convert(session.stream, a, b);
}

/// The offsets are stored already, so that only the other two arrays remain for the caller to allocate.
void cusparseDenseToSparse_analysis(Session& session, DenseMatrix& a, SparseMatrix& b, int, void*) {
  requireSameShape(b, a);
  const auto entries = math::nonzerosOf(session.stream, a);
  await(session);
  resize(b, entries->size());
  Sparse offsets = b;
  offsets.minor.data = offsets.values.data = nullptr;
  if (b.format != Sparse::Format::Coordinates) math::assign(session.stream, offsets, entries);
}

void cusparseDenseToSparse_convert(Session& session, DenseMatrix& a, SparseMatrix& b, int, void*) {
  requireSameShape(b, a);
  math::convert(session.stream, a, b);
}

}  // namespace rewarp::api

#include "generic.exports"
