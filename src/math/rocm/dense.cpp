// Products and substitution, through rocBLAS and hipBLASLt.

#include "math/dense.h"

#include "math/form.h"
#include "math/rocm/providers.h"
#include "math/rocm/session.h"

namespace rewarp::math::rocm {
namespace {

std::optional<rocblas_datatype> blasTypeOf(Type type) {
  switch (type) {
    case Type::F16: return rocblas_datatype_f16_r;
    case Type::BF16: return rocblas_datatype_bf16_r;
    case Type::F32: return rocblas_datatype_f32_r;
    case Type::F64: return rocblas_datatype_f64_r;
    case Type::C32: return rocblas_datatype_f32_c;
    case Type::C64: return rocblas_datatype_f64_c;
    case Type::I8: return rocblas_datatype_i8_r;
    case Type::I32: return rocblas_datatype_i32_r;
    default: return std::nullopt;
  }
}

std::optional<hipDataType> hipTypeOf(Type type) {
  switch (type) {
    case Type::F16: return HIP_R_16F;
    case Type::BF16: return HIP_R_16BF;
    case Type::F32: return HIP_R_32F;
    default: return std::nullopt;
  }
}

const void* startOf(const Matrix& matrix) {
  return static_cast<const char*>(matrix.data) + matrix.offset * bytesOf(matrix.type);
}

/// Either all are arrays of addresses or none is, and an offset cannot be added to those.
bool areAlike(std::initializer_list<Matrix> matrices) {
  return std::ranges::all_of(matrices, [&](const Matrix& matrix) {
    return matrix.indirect == matrices.begin()->indirect && (!matrix.indirect || matrix.offset == 0);
  });
}

/// A product as both libraries take it, but for its epilogue.
struct Gemm : Product {
  Form formA, formB, formC, formD;
  Factors factors;
};

std::optional<Gemm> gemmOf(const Product& product) {
  Product p = byColumns(product);
  if (p.beta.isZero()) p.c = p.d;
  if (p.k == 0 || std::max({p.m, p.n, p.k, p.batches}) > INT32_MAX || p.beforeActivation.data != nullptr)
    return std::nullopt;
  for (const Matrix* matrix : {&p.a, &p.b, &p.c, &p.d}) {
    if (!matrix->isPlain() || !blasTypeOf(matrix->type)) return std::nullopt;
  }
  if (p.a.type != p.b.type || p.c.type != p.d.type || !areAlike({p.a, p.b, p.c, p.d})) return std::nullopt;
  const auto a = formOf(p.a, p.m, p.k), b = formOf(p.b, p.k, p.n), c = formOf(p.c, p.m, p.n), d = formOf(p.d, p.m, p.n);
  const auto factors = Factors::of(p.compute, p.alpha, p.beta);
  if (!a || !b || !c || !d || c->operation != 'N' || d->operation != 'N' || !factors) return std::nullopt;
  return Gemm{p, *a, *b, *c, *d, *factors};
}

void callGemm(Session& session, const Gemm& g) {
  const rocblas_handle handle = blasHandle(session, g.factors.onDevice());
  const rocblas_operation opA = operationOf(g.formA.operation), opB = operationOf(g.formB.operation);
  const rocblas_datatype in = *blasTypeOf(g.a.type), out = *blasTypeOf(g.d.type), compute = *blasTypeOf(g.compute);
  if (g.d.indirect) {
    return session.run(rocblas_gemm_batched_ex, handle, opA, opB, g.m, g.n, g.k, g.factors.alpha(), g.a.data, in,
                       g.formA.leading, g.b.data, in, g.formB.leading, g.factors.beta(), g.c.data, out, g.formC.leading,
                       g.d.data, out, g.formD.leading, g.batches, compute, rocblas_gemm_algo_standard, 0, 0);
  }
  session.run(rocblas_gemm_strided_batched_ex, handle, opA, opB, g.m, g.n, g.k, g.factors.alpha(), startOf(g.a), in,
              g.formA.leading, g.a.batchStride, startOf(g.b), in, g.formB.leading, g.b.batchStride, g.factors.beta(),
              startOf(g.c), out, g.formC.leading, g.c.batchStride, startOf(g.d), out, g.formD.leading, g.d.batchStride,
              g.batches, compute, rocblas_gemm_algo_standard, 0, 0);
}

hipblasLtEpilogue_t epilogueOf(const Product& product) {
  const bool biased = product.bias.data != nullptr;
  if (product.activation == Activation::Relu) return biased ? HIPBLASLT_EPILOGUE_RELU_BIAS : HIPBLASLT_EPILOGUE_RELU;
  if (product.activation == Activation::Gelu) return biased ? HIPBLASLT_EPILOGUE_GELU_BIAS : HIPBLASLT_EPILOGUE_GELU;
  return HIPBLASLT_EPILOGUE_BIAS;
}

hipblasLtMatmulDesc_t describeMatmul(Session& session, const Gemm& g) {
  const auto matmul =
      session.make(hipblasLtMatmulDescCreate, hipblasLtMatmulDescDestroy, HIPBLAS_COMPUTE_32F, HIP_R_32F);
  const auto set = [&](hipblasLtMatmulDescAttributes_t attribute, const auto& value) {
    session.prepare(hipblasLtMatmulDescSetAttribute, matmul, attribute, &value, sizeof value);
  };
  set(HIPBLASLT_MATMUL_DESC_TRANSA, g.formA.operation == 'N' ? HIPBLAS_OP_N : HIPBLAS_OP_T);
  set(HIPBLASLT_MATMUL_DESC_TRANSB, g.formB.operation == 'N' ? HIPBLAS_OP_N : HIPBLAS_OP_T);
  set(HIPBLASLT_MATMUL_DESC_EPILOGUE, epilogueOf(g));
  if (g.bias.data != nullptr) {
    set(HIPBLASLT_MATMUL_DESC_BIAS_POINTER, startOf(g.bias));
    set(HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, *hipTypeOf(g.bias.type));
  }
  return matmul;
}

void callMatmul(Session& session, Stream stream, const Gemm& g) {
  constexpr uint64_t kMostWorkspace = 32 << 20;
  const auto layout = [&](Type type, Form form, int64_t rows, int64_t columns) {
    if (form.operation != 'N') std::swap(rows, columns);
    return session.make(hipblasLtMatrixLayoutCreate, hipblasLtMatrixLayoutDestroy, *hipTypeOf(type), rows, columns,
                        form.leading);
  };
  const hipblasLtHandle_t handle = session.handle(hipblasLtCreate);
  const auto matmul = describeMatmul(session, g);
  const auto a = layout(g.a.type, g.formA, g.m, g.k), b = layout(g.b.type, g.formB, g.k, g.n);
  const auto c = layout(g.c.type, g.formC, g.m, g.n), d = layout(g.d.type, g.formD, g.m, g.n);
  const auto preference = session.make(hipblasLtMatmulPreferenceCreate, hipblasLtMatmulPreferenceDestroy);
  session.prepare(hipblasLtMatmulPreferenceSetAttribute, preference, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                  &kMostWorkspace, sizeof kMostWorkspace);
  hipblasLtMatmulHeuristicResult_t choice{};
  int count = 0;
  session.prepare(hipblasLtMatmulAlgoGetHeuristic, handle, matmul, a, b, c, d, preference, 1, &choice, &count);
  if (count == 0) throw Declined("hipBLASLt has no algorithm");
  const Scratch workspace(stream, choice.workspaceSize);
  session.run(hipblasLtMatmul, handle, matmul, g.factors.alpha(), startOf(g.a), a, startOf(g.b), b, g.factors.beta(),
              startOf(g.c), c, startOf(g.d), d, &choice.algo, workspace.data(), choice.workspaceSize,
              session.hipStream());
}

}  // namespace

bool multiplyByBlasLt(Stream stream, const Product& product) {
  if (product.bias.data == nullptr && product.activation == Activation::None) return false;
  const std::optional<Gemm> g = gemmOf(product);
  if (!g || g->batches != 1 || g->d.indirect || g->factors.onDevice() || g->compute != Type::F32) return false;
  if (!hipTypeOf(g->a.type) || !hipTypeOf(g->d.type)) return false;
  const Matrix& bias = g->bias;
  if (bias.data != nullptr && (bias.rowStride != 1 || bias.columnStride != 0 || !hipTypeOf(bias.type))) return false;
  return attempt(stream, Part::BlasLt, [&](Session& session) { callMatmul(session, stream, *g); });
}

// hipBLASLt serves few GPUs, so here kernels do the epilogue: the result starts as the bias, and is activated last.
bool multiplyByBlas(Stream stream, const Product& product) {
  Product plain = product;
  const bool biased = product.bias.data != nullptr;
  if (biased) {
    if (!product.beta.isZero() || product.bias.type != product.d.type) return false;
    plain.beta = {1};
    plain.c = product.d;
  }
  const std::optional<Gemm> g = gemmOf(plain);
  return g && attempt(stream, Part::Blas, [&](Session& session) {
           if (biased) combine(stream, {.m = g->m, .n = g->n, .batches = g->batches, .a = g->bias, .c = g->d});
           callGemm(session, *g);
           if (g->activation == Activation::None) return;
           math::multiply(stream, {.m = g->m,
                                   .n = g->n,
                                   .batches = g->batches,
                                   .beta = {1},
                                   .c = g->d,
                                   .d = g->d,
                                   .compute = g->compute,
                                   .activation = g->activation});
         });
}

bool substitute(Stream stream, const Substitution& work) {
  const Type type = work.b.type;
  const auto form = formOf(work);
  const auto factors = Factors::of(type, work.alpha, work.alpha);
  if (!form || !factors || work.alpha.isZero() || work.batches > INT32_MAX || !areAlike({work.a, work.b})) return false;
  return attempt(stream, Part::Blas, [&](Session& session) {
    const rocblas_handle handle = blasHandle(session, factors->onDevice());
    const rocblas_side side = sideOf(form->side);
    const rocblas_fill fill = fillOf(form->triangle);
    const rocblas_operation operation = operationOf(form->a.operation);
    const rocblas_diagonal diagonal = form->diagonal == 'U' ? rocblas_diagonal_unit : rocblas_diagonal_non_unit;
    if (work.b.indirect) {
      return session.run(rocblas_trsm_batched[type], handle, side, fill, operation, diagonal, work.m, work.n,
                         factors->alpha(), work.a.data, form->a.leading, work.b.data, form->b.leading, work.batches);
    }
    session.run(rocblas_trsm_strided_batched[type], handle, side, fill, operation, diagonal, work.m, work.n,
                factors->alpha(), startOf(work.a), form->a.leading, work.a.batchStride, startOf(work.b),
                form->b.leading, work.b.batchStride, work.batches);
  });
}

}  // namespace rewarp::math::rocm
