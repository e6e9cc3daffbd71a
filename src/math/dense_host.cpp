// Products and substitution on the CPU device, through the host's BLAS. What BLAS cannot read is first written out as
// a plain matrix of the type of the arithmetic.

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

#include "math/dense.h"
#include "math/form.h"
#include "math/fortran.h"
#include "math/host.h"
#include "math/operands.h"

namespace rewarp::math {
namespace {

char* addressOf(const Matrix& matrix, int64_t batch, int64_t i = 0, int64_t j = 0) {
  return static_cast<char*>(matrix.base(batch)) + matrix.index(batch, i, j) * bytesOf(matrix.type);
}

/// Reads `count` elements down column j from row `first`.
template <class T>
void readColumn(const Matrix& matrix, Type type, int64_t batch, int64_t first, int64_t j, int64_t count,
                T* __restrict out) {
  if (matrix.isPlain() && matrix.rowStride == 1 && !(kComplex<T> && matrix.conjugated)) {
    const void* source = addressOf(matrix, batch, first, j);
    if (matrix.type == type) return static_cast<void>(std::memcpy(out, source, count * sizeof(T)));
    if constexpr (std::is_same_v<T, float>) {
      const auto* bits = static_cast<const uint16_t*>(source);
      if (matrix.type == Type::F16)
        return static_cast<void>(std::transform(bits, bits + count, out, [](uint16_t x) { return fromHalf(x); }));
      if (matrix.type == Type::BF16)
        return static_cast<void>(std::transform(bits, bits + count, out, [](uint16_t x) { return fromBfloat(x); }));
    }
  }
  for (int64_t i = 0; i < count; ++i) out[i] = matrix.get<T>(batch, first + i, j);
}

template <class T>
class Buffer {
 public:
  T* reserve(size_t count) {
    if (count > capacity_) data_ = std::make_unique_for_overwrite<T[]>(capacity_ = count);
    return data_.get();
  }

 private:
  std::unique_ptr<T[]> data_;
  size_t capacity_ = 0;
};

struct Operand {
  const void* data;
  Form form;
};

template <class T>
class HostProduct {
 public:
  HostProduct(const Product& product, Fortran gemm, Fortran gemv) : p_(product), gemm_(gemm), gemv_(gemv) {}

  void run() {
    requireOperands();
    // An operand that needs converting goes in slabs that stay in the cache.
    constexpr int64_t kSlabElements = 1 << 20, kLeastRows = 256;
    const int64_t slab = usable(p_.a, p_.m, p_.k) ? p_.m : std::max(kLeastRows, kSlabElements / p_.k);
    for (int64_t batch = 0; batch < p_.batches; ++batch) {
      const Operand b = operand(p_.b, batch, 0, p_.k, p_.n, right_);
      for (int64_t first = 0; first < p_.m; first += slab) {
        const int64_t rows = std::min(slab, p_.m - first);
        computeRows(batch, first, rows, operand(p_.a, batch, first, rows, p_.k, left_), b);
      }
    }
  }

 private:
  void requireOperands() const {
    for (const Scalar* factor : {&p_.alpha, &p_.beta}) requireMemory(*factor, p_.m, p_.batches);
    requireMemory(p_.a, p_.m, p_.k, p_.batches, Use::Read);
    requireMemory(p_.b, p_.k, p_.n, p_.batches, Use::Read);
    const bool betaVaries = p_.beta.rowStride != 0 || p_.beta.batchStride != 0;
    if (betaVaries || p_.beta.get<T>() != T{}) requireMemory(p_.c, p_.m, p_.n, p_.batches, Use::Read);
    requireMemory(p_.bias, p_.m, p_.n, p_.batches, Use::Read);
    for (const Matrix* result : {&p_.d, &p_.beforeActivation})
      requireMemory(*result, p_.m, p_.n, p_.batches, Use::Write);
  }

  std::optional<Form> usable(const Matrix& matrix, int64_t rows, int64_t columns) const {
    return matrix.isPlain() && matrix.type == p_.compute ? formOf(matrix, rows, columns) : std::nullopt;
  }

  Operand operand(const Matrix& matrix, int64_t batch, int64_t first, int64_t rows, int64_t columns,
                  Buffer<T>& buffer) {
    if (const auto form = usable(matrix, rows, columns)) return {addressOf(matrix, batch, first), *form};
    T* out = buffer.reserve(rows * columns);
    if (matrix.columnStride == 1 && matrix.rowStride != 1) {
      const Matrix flipped = matrix.transposed();
      for (int64_t i = 0; i < rows; ++i)
        readColumn(flipped, p_.compute, batch, 0, first + i, columns, out + i * columns);
      return {out, {'T', columns}};
    }
    for (int64_t j = 0; j < columns; ++j) readColumn(matrix, p_.compute, batch, first, j, rows, out + j * rows);
    return {out, {'N', rows}};
  }

  void blas(int64_t rows, T alpha, const Operand& a, const Operand& b, T beta, T* out, int64_t leading) const {
    if (p_.n > 1 || b.form.operation == 'C' || alpha == T{}) {
      return gemm_(a.form.operation, b.form.operation, rows, p_.n, p_.k, &alpha, a.data, a.form.leading, b.data,
                   b.form.leading, &beta, out, leading);
    }
    // Some versions of gemv multiply the old result by zero, which keeps a NaN.
    if (beta == T{}) std::fill_n(out, rows, T{});
    const bool straight = a.form.operation == 'N';
    gemv_(a.form.operation, straight ? rows : p_.k, straight ? p_.k : rows, &alpha, a.data, a.form.leading, b.data,
          b.form.operation == 'N' ? 1 : b.form.leading, &beta, out, 1);
  }

  void computeRows(int64_t batch, int64_t first, int64_t rows, const Operand& a, const Operand& b) {
    const std::optional<Form> form = usable(p_.d, rows, p_.n);
    const T alpha = p_.alpha.get<T>(batch);
    T beta = p_.beta.get<T>(batch);
    const bool scalars = p_.alpha.rowStride == 0 && p_.beta.rowStride == 0;
    if (!form || form->operation != 'N' || !scalars || (p_.bias.data && beta != T{}) || alpha == T{}) {
      T* sums = result_.reserve(rows * p_.n);
      blas(rows, make<T>(1), a, b, T{}, sums, rows);
      for (int64_t j = 0; j < p_.n; ++j) {
        for (int64_t i = 0; i < rows; ++i) p_.finish(batch, first + i, j, sums[i + j * rows]);
      }
      return;
    }
    T* out = reinterpret_cast<T*>(addressOf(p_.d, batch, first));
    const Matrix& addend = p_.bias.data ? p_.bias : p_.c;
    if (p_.bias.data) beta = make<T>(1);
    if (beta != T{} && addressOf(addend, batch, first) != addressOf(p_.d, batch, first)) {
      for (int64_t j = 0; j < p_.n; ++j) readColumn(addend, p_.compute, batch, first, j, rows, out + j * form->leading);
    }
    blas(rows, alpha, a, b, beta, out, form->leading);
    if (p_.activation == Activation::None) return;
    for (int64_t j = 0; j < p_.n; ++j, out += form->leading) {
      for (int64_t i = 0; i < rows; ++i) out[i] = p_.activate(batch, first + i, j, out[i]);
    }
  }

  const Product& p_;
  Fortran gemm_, gemv_;
  Buffer<T> left_, right_, result_;
};

}  // namespace

bool multiplyOnHost(Stream stream, const Product& product) {
  if (product.k == 0 || std::max({product.m, product.n, product.k}) > INT32_MAX) return false;
  if (isBanded(product.a) || isBanded(product.b) || isBanded(product.d)) return false;
  Product arranged = byColumns(product);
  // Doubles hold every sum of products of bytes exactly.
  if (arranged.compute == Type::I32) arranged.compute = Type::F64;
  const Fortran gemm(arranged.compute, "gemm"), gemv(arranged.compute, "gemv");
  enqueue(stream, [=] { withType(arranged.compute, [&]<class T>(T) { HostProduct<T>(arranged, gemm, gemv).run(); }); });
  return true;
}

bool substituteOnHost(Stream stream, const Substitution& work) {
  const std::optional<SubstitutionForm> form = formOf(work);
  if (!form) return false;
  enqueue(stream, [=, trsm = Fortran(work.b.type, "trsm")] {
    const int64_t order = work.fromRight ? work.n : work.m;
    requireMemory(work.alpha, 1, 1);
    if (work.alpha.get<Complex<double>>() != Complex<double>{})
      requireMemory(work.a, order, order, work.batches, Use::Read);
    requireMemory(work.b, work.m, work.n, work.batches, Use::Write);
    Complex<double> alpha;
    store(&alpha, work.b.type, 0, work.alpha.get<Complex<double>>());
    for (int64_t batch = 0; batch < work.batches; ++batch) {
      trsm(form->side, form->triangle, form->a.operation, form->diagonal, work.m, work.n, &alpha,
           work.a.data ? addressOf(work.a, batch) : nullptr, form->a.leading, addressOf(work.b, batch),
           form->b.leading);
    }
  });
  return true;
}

}  // namespace rewarp::math
