// Products of a sparse and a dense matrix, through rocSPARSE.

#include <algorithm>

#include "math/rocm/providers.h"
#include "math/rocm/session.h"

namespace rewarp::math::rocm {
namespace {

rocsparse_datatype valueTypeOf(Type type) {
  constexpr rocsparse_datatype kTypes[] = {rocsparse_datatype_f32_r, rocsparse_datatype_f64_r, rocsparse_datatype_f32_c,
                                           rocsparse_datatype_f64_c};
  return kTypes[static_cast<int>(type)];
}

rocsparse_indextype indexTypeOf(const Region& indices) {
  return indices.type == Type::I64 ? rocsparse_indextype_i64 : rocsparse_indextype_i32;
}

rocsparse_index_base baseOf(const Sparse& a) {
  return a.base == 0 ? rocsparse_index_base_zero : rocsparse_index_base_one;
}

rocsparse_operation operationOn(const Sparse& a) {
  if (!a.transposed) return rocsparse_operation_none;
  return a.conjugated && isComplex(a.values.type) ? rocsparse_operation_conjugate_transpose
                                                  : rocsparse_operation_transpose;
}

rocsparse_spmat_descr describe(Session& session, const Sparse& a) {
  if (a.format == Sparse::Format::Coordinates) {
    return session.make(rocsparse_create_coo_descr, rocsparse_destroy_spmat_descr, a.rows, a.columns, a.count,
                        a.major.data, a.minor.data, a.values.data, indexTypeOf(a.major), baseOf(a),
                        valueTypeOf(a.values.type));
  }
  return session.make(a.format == Sparse::Format::Rows ? rocsparse_create_csr_descr : rocsparse_create_csc_descr,
                      rocsparse_destroy_spmat_descr, a.rows, a.columns, a.count, a.major.data, a.minor.data,
                      a.values.data, indexTypeOf(a.major), indexTypeOf(a.minor), baseOf(a), valueTypeOf(a.values.type));
}

/// The transpose of a matrix stored by columns is a matrix stored by rows.
rocsparse_dnmat_descr describe(Session& session, const Dense& dense) {
  return session.make(rocsparse_create_dnmat_descr, rocsparse_destroy_dnmat_descr, dense.height(), dense.width(),
                      dense.region.leading, dense.region.data, valueTypeOf(dense.region.type),
                      dense.transposed ? rocsparse_order_row : rocsparse_order_column);
}

bool suitsCsrmv(const Sparse& a, const Dense& b, const Dense& c) {
  return c.width() == 1 && !b.transposed && !c.transposed && a.format == Sparse::Format::Rows &&
         a.major.type == Type::I32 && a.minor.type == Type::I32 && std::max({a.rows, a.columns, a.count}) <= INT32_MAX;
}

}  // namespace

bool multiply(Stream stream, const Scalar& alpha, const Sparse& a, const Dense& b, const Scalar& beta, const Dense& c) {
  const Type type = c.region.type;
  if (type > Type::C64 || a.block != 1) return false;
  for (const Region* region : {&a.values, &b.region, &c.region}) {
    if (region->type != type || region->batches != 1 || region->data == nullptr || region->empty()) return false;
  }
  if (isComplex(type) && (b.conjugated || (a.conjugated && !a.transposed))) return false;
  const auto factors = Factors::of(type, alpha, beta);
  return factors && attempt(stream, Part::Sparse, [&](Session& session) {
           const rocsparse_handle handle = session.handle(rocsparse_create_handle);
           session.prepare(rocsparse_set_stream, handle, session.hipStream());
           session.prepare(rocsparse_set_pointer_mode, handle,
                           factors->onDevice() ? rocsparse_pointer_mode_device : rocsparse_pointer_mode_host);
           if (suitsCsrmv(a, b, c)) {
             const auto traits = session.make(rocsparse_create_mat_descr, rocsparse_destroy_mat_descr);
             session.prepare(rocsparse_set_mat_index_base, traits, baseOf(a));
             return session.run(rocsparse_csrmv[type], handle, operationOn(a), a.rows, a.columns, a.count,
                                factors->alpha(), traits, a.values.data, a.major.data, a.minor.data, nullptr,
                                b.region.data, factors->beta(), c.region.data);
           }
           const rocsparse_spmat_descr left = describe(session, a);
           const rocsparse_dnmat_descr right = describe(session, b), result = describe(session, c);
           size_t bytes = 0;
           const auto step = [&](rocsparse_spmm_stage stage, void* buffer) {
             session.run(rocsparse_spmm, handle, operationOn(a), rocsparse_operation_none, factors->alpha(), left,
                         right, factors->beta(), result, valueTypeOf(type), rocsparse_spmm_alg_default, stage, &bytes,
                         buffer);
           };
           step(rocsparse_spmm_stage_buffer_size, nullptr);
           const Scratch buffer(stream, std::max<size_t>(bytes, 4));
           step(rocsparse_spmm_stage_preprocess, buffer.data());
           step(rocsparse_spmm_stage_compute, buffer.data());
         });
}

}  // namespace rewarp::math::rocm
