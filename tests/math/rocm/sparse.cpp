// rocSPARSE.

#include <map>

#include "stand_in.h"

struct rocsparse_handle_object : Context {};

struct rocsparse_mat_descr_object {
  rocsparse_index_base base = rocsparse_index_base_zero;
};

struct rocsparse_spmat_descr_object {
  char format;  ///< 'r' or 'c' for what is compressed, else 'o'.
  int64_t rows, columns, count;
  const void *major, *minor, *values;
  rocsparse_indextype majorType, minorType;
  rocsparse_index_base base;
  Type type;
  const void* preprocessed = nullptr;
};

struct rocsparse_dnmat_descr_object {
  int64_t rows, columns;
  View view;
};

namespace {

using Result = rocsparse_status;
using Sparse = rocsparse_spmat_descr_object;
using Dense = rocsparse_dnmat_descr_object;

Type typeOf(rocsparse_datatype type) {
  if (type == rocsparse_datatype_f32_r) return Type::F32;
  if (type == rocsparse_datatype_f64_r) return Type::F64;
  REQUIRE(type == rocsparse_datatype_f32_c || type == rocsparse_datatype_f64_c);
  return type == rocsparse_datatype_f32_c ? Type::C32 : Type::C64;
}

Result multiply(const char* name, rocsparse_handle handle, rocsparse_operation operation, const void* alpha,
                const Sparse& a, const Dense& b, const void* beta, const Dense& c) {
  if (!accepts(name)) return rocsparse_status_not_implemented;
  const Turn turn(handle->stream);
  const bool plain = operation == rocsparse_operation_none;
  REQUIRE(c.rows == (plain ? a.rows : a.columns) && b.rows == (plain ? a.columns : a.rows) && b.columns == c.columns);
  const auto index = [&](const void* indices, rocsparse_indextype type, int64_t i) {
    const void* data = reach(indices);
    return (type == rocsparse_indextype_i64 ? static_cast<const int64_t*>(data)[i] : static_cast<const int*>(data)[i]) -
           (a.base == rocsparse_index_base_one);
  };
  std::map<std::pair<int64_t, int64_t>, Number> elements;
  for (int64_t entry = 0, line = 0; entry < a.count; ++entry) {
    if (a.format == 'o') line = index(a.major, a.majorType, entry);
    while (a.format != 'o' && index(a.major, a.majorType, line + 1) <= entry) ++line;
    const int64_t other = index(a.minor, a.minorType, entry);
    elements[plain == (a.format != 'c') ? std::pair(line, other) : std::pair(other, line)] =
        View{a.values, a.type, 1, 0, operation == rocsparse_operation_conjugate_transpose}(entry);
  }
  gemm(
      c.rows, c.columns, b.rows, handle->factor(alpha, a.type), [&](int64_t i, int64_t j) { return elements[{i, j}]; },
      b.view, handle->factor(beta, a.type), c.view,
      [&](int64_t i, int64_t j, Number value) { c.view.set(i, j, value); });
  return {};
}

Dense vectorOf(const void* data, Type type, int64_t size) { return {size, 1, View::of(data, type, size, size, 1)}; }

}  // namespace

Result rocsparse_create_handle(rocsparse_handle* out) { return create<Result>(out); }
Result rocsparse_create_mat_descr(rocsparse_mat_descr* out) { return create<Result>(out); }
Result rocsparse_destroy_mat_descr(rocsparse_mat_descr traits) { return destroy<Result>(traits); }
Result rocsparse_destroy_spmat_descr(Sparse* matrix) { return destroy<Result>(matrix); }
Result rocsparse_destroy_dnmat_descr(Dense* matrix) { return destroy<Result>(matrix); }

Result rocsparse_set_stream(rocsparse_handle handle, hipStream_t stream) {
  handle->stream = stream;
  return {};
}

Result rocsparse_set_pointer_mode(rocsparse_handle handle, rocsparse_pointer_mode mode) {
  handle->factorsOnDevice = mode == rocsparse_pointer_mode_device;
  return {};
}

Result rocsparse_set_mat_index_base(rocsparse_mat_descr traits, rocsparse_index_base base) {
  traits->base = base;
  return {};
}

Result rocsparse_create_csr_descr(Sparse** out, int64_t rows, int64_t columns, int64_t count, const void* starts,
                                  const void* indices, const void* values, rocsparse_indextype startType,
                                  rocsparse_indextype indexType, rocsparse_index_base base, rocsparse_datatype type) {
  return create<Result>(out, 'r', rows, columns, count, starts, indices, values, startType, indexType, base,
                        typeOf(type));
}

Result rocsparse_create_csc_descr(Sparse** out, int64_t rows, int64_t columns, int64_t count, const void* starts,
                                  const void* indices, const void* values, rocsparse_indextype startType,
                                  rocsparse_indextype indexType, rocsparse_index_base base, rocsparse_datatype type) {
  return create<Result>(out, 'c', rows, columns, count, starts, indices, values, startType, indexType, base,
                        typeOf(type));
}

Result rocsparse_create_coo_descr(Sparse** out, int64_t rows, int64_t columns, int64_t count, const void* rowOf,
                                  const void* columnOf, const void* values, rocsparse_indextype indexType,
                                  rocsparse_index_base base, rocsparse_datatype type) {
  return create<Result>(out, 'o', rows, columns, count, rowOf, columnOf, values, indexType, indexType, base,
                        typeOf(type));
}

Result rocsparse_create_dnmat_descr(Dense** out, int64_t rows, int64_t columns, int64_t leading, const void* values,
                                    rocsparse_datatype type, rocsparse_order order) {
  return create<Result>(
      out, rows, columns,
      View::of(values, typeOf(type), leading, rows, columns, order == rocsparse_order_row ? 112 : 111));
}

Result rocsparse_spmm(rocsparse_handle handle, rocsparse_operation opA, rocsparse_operation opB, const void* alpha,
                      Sparse* a, Dense* b, const void* beta, Dense* c, rocsparse_datatype compute, rocsparse_spmm_alg,
                      rocsparse_spmm_stage stage, size_t* bytes, void* buffer) {
  REQUIRE(opB == rocsparse_operation_none && typeOf(compute) == a->type);
  if (stage == rocsparse_spmm_stage_buffer_size) *bytes = 64;
  if (stage == rocsparse_spmm_stage_preprocess) a->preprocessed = buffer;
  if (stage != rocsparse_spmm_stage_compute) return {};
  REQUIRE(buffer != nullptr && buffer == a->preprocessed);
  return multiply(__func__, handle, opA, alpha, *a, *b, beta, *c);
}

// clang-format off
TYPED(Result, rocsparse_, csrmv,
      (rocsparse_handle handle, rocsparse_operation op, int m, int n, int count, const void* alpha,
       rocsparse_mat_descr traits, const void* values, const void* starts, const void* columns, rocsparse_mat_info,
       const void* x, const void* beta, const void* y),
      const rocsparse_indextype index = rocsparse_indextype_i32;
      const Sparse a{'r', m, n, count, starts, columns, values, index, index, traits->base, type};
      const bool plain = op == rocsparse_operation_none;
      return multiply(__func__, handle, op, alpha, a, vectorOf(x, type, plain ? n : m), beta,
                      vectorOf(y, type, plain ? m : n));)
// clang-format on
