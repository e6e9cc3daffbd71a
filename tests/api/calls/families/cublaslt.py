"""cuBLASLt's products, epilogues, transforms, descriptors and algorithms."""

import ctypes

import numpy as np
from oracle import OUT, decode, encode, family

from ._dense import EDGES, MIXED, dtype_of

ACTIVATIONS = "BIAS RELU RELU_BIAS RELU_AUX RELU_AUX_BIAS GELU GELU_BIAS GELU_AUX GELU_AUX_BIAS".split()
GRADIENTS = "DRELU DRELU_BGRAD DGELU DGELU_BGRAD BGRADA BGRADB".split()
# By kind of descriptor: its attributes' enumeration, and the arguments that make one.
DESCRIPTORS = {
    "MatrixLayout": ("cublasLtMatrixLayoutAttribute_t", ["CUDA_R_32F", 3, 4, 5]),
    "MatmulDesc": ("cublasLtMatmulDescAttributes_t", ["CUBLAS_COMPUTE_32F", "CUDA_R_32F"]),
    "MatrixTransformDesc": ("cublasLtMatrixTransformDescAttributes_t", ["CUDA_R_32F"]),
    "MatmulPreference": ("cublasLtMatmulPreferenceAttributes_t", []),
}


def make(c, kind, *arguments):
    descriptor = c[f"cublasLt{kind}Create"](OUT, *arguments)
    c.defer(c.attempt[f"cublasLt{kind}Destroy"], descriptor)
    return descriptor


def configure(c, kind, prefix, descriptor, dtype, **values):
    for name, value in values.items():
        value = np.array(c.constant(value) if isinstance(value, str) else value, dtype)
        c[f"cublasLt{kind}SetAttribute"](descriptor, f"CUBLASLT_{prefix}_{name}", value, value.nbytes)


def numbers(c, name, type_name, shape):
    edges = 0 if "I" in type_name else c.chosen.get("edges", 0)
    return c.values(name, dtype_of(type_name), shape, edges=edges, edge_values=EDGES)


def matrix(c, name, type_name, rows, columns, batches, by_rows=False, align=1, pad=None):
    """Gives its buffer and its layout."""
    inner, outer = (columns, rows) if by_rows else (rows, columns)
    leading = -(-max(inner + (c.pick(f"pad_{name}", [0, 0, 2]) if pad is None else pad), 1) // align) * align
    layout = make(c, "MatrixLayout", f"CUDA_{type_name}", rows, columns, leading)
    configure(c, "MatrixLayout", "MATRIX_LAYOUT", layout, "i4", ORDER=int(by_rows), BATCH_COUNT=batches)
    configure(c, "MatrixLayout", "MATRIX_LAYOUT", layout, "i8", STRIDED_BATCH_OFFSET=leading * outer)
    return c.device(numbers(c, name, type_name, (batches, outer, leading))), layout


class Matmul:
    def __init__(self, c, types, sizes, by_rows, align):
        self.c, self.handle = c, c.shared("cublasLtCreate")
        self.type, self.result, compute, self.scale = types
        self.descriptor = make(c, "MatmulDesc", f"CUBLAS_COMPUTE_{compute}", f"CUDA_{self.scale}")
        m, n, k = self.m, self.n, self.k = [c.pick(name, sizes) for name in "mnk"]
        batches = self.batches = c.pick("batches", [1, 1, 1, 2])
        transa, transb = (c.pick(name, [0, 0, 1, 2 if self.type[0] == "C" else 1]) for name in ("transa", "transb"))
        self.set("i4", TRANSA=transa, TRANSB=transb)
        self.a = matrix(c, "a", self.type, *((k, m) if transa else (m, k)), batches, by_rows[0], align)
        self.b = matrix(c, "b", self.type, *((n, k) if transb else (k, n)), batches, by_rows[1], align)
        self.addend = self.d = matrix(c, "c", self.result, m, n, batches, by_rows[2], align)
        if c.chance("apart"):
            self.d = matrix(c, "d", self.result, m, n, batches, by_rows[2], align, c.chosen["pad_c"])
        self.alpha, self.beta = (self.factor(name) for name in ("alpha", "beta"))

    def factor(self, name):
        value = self.c.pick(name, [0, 1, 1, -2, 3 if "I" in self.scale else 0.5])
        return encode([value], dtype_of(self.scale))

    def set(self, dtype, **values):
        configure(self.c, "MatmulDesc", "MATMUL_DESC", self.descriptor, dtype, **values)

    def layouts(self):
        return self.a[1], self.b[1], self.addend[1], self.d[1]

    def run(self, algorithm=None, **options):
        c, workspace = self.c, (self.c.scratch(32 << 20), 32 << 20)
        operands = (self.alpha, *self.a, *self.b, self.beta, *self.addend, *self.d)
        c.cublasLtMatmul(self.handle, self.descriptor, *operands, algorithm, *workspace, None)
        c.close("d", self.d[0], scale=32 if self.scale == "R_16F" else 8, any_nonfinite=self.type[0] == "C", **options)


@family(cases=260)
def matmul(c):
    types = c.each("types", [*MIXED, ("R_8I", "R_8I", "32I", "R_32F"), ("R_32F", "R_32F", "32F", "R_32F")])
    c.pick("edges", [0, 0, 0, 0.05])
    by_rows = [c.chance(f"rows_{name}", 0.2) for name in "abc"]
    is_bytes = types[0] == "R_8I"
    mode = c.pick("pointer_mode", [0, 0, 0, 1, 1, 2, 3, 4])
    # NVIDIA has kernels for bytes, and for vectors of factors, only where everything is aligned.
    sizes, align = ([8, 16], 16) if is_bytes or mode >= 2 else ([1, 2, 3, 3, 5, 5, 9, 9], 1)
    work = Matmul(c, types, sizes, by_rows, align)
    work.set("i4", POINTER_MODE=mode, SM_COUNT_TARGET=c.pick("processors", [0, 4]))
    if mode >= 2:
        work.alpha = c.values("alphas", dtype_of(work.scale), 2 * work.m)
    if mode == 2:
        work.beta = c.values("betas", dtype_of(work.scale), work.m)
    if mode == 4:
        work.set("i8", ALPHA_VECTOR_BATCH_STRIDE=c.pick("alpha_stride", [0, work.m]))
    work.alpha = c.device(work.alpha) if mode else work.alpha
    work.beta = c.device(work.beta) if mode in (1, 2) else work.beta
    if (odd := c.pick("odd", ["none"] * 17 + ["TRANSC", "FILL_MODE", "FAST_ACCUM"])) != "none":
        work.set("i1" if odd == "FAST_ACCUM" else "i4", **{odd: 1})
    work.run()


@family(cases=300)
def epilogue(c):
    name = c.each("epilogue", ACTIVATIONS + GRADIENTS)
    types = c.each("types", [("R_32F", "R_32F", "32F", "R_32F"), MIXED[1], MIXED[3], MIXED[10], MIXED[2]])
    c.pick("edges", [0] * 5 + [0.03])
    work = Matmul(c, types, [3, 8, 8, 8, 8, 8, 16], [False, False, c.chance("by_rows", 0.03)], 8)
    work.set("u4", EPILOGUE=f"CUBLASLT_EPILOGUE_{name}")
    length = work.n if name == "BGRADB" else work.m
    stride = c.pick("bias_stride", [16] if "BGRAD" in name else [0, 16])
    bias_type = work.result
    has_bias, has_auxiliary = "BIAS" in name or "BGRAD" in name, "AUX" in name or name[0] == "D"
    if has_bias and c.chance("bias_typed", 0.1):
        bias_type = c.pick("bias_type", sorted({work.type, work.scale}))
        work.set("i4", BIAS_DATA_TYPE=f"CUDA_{bias_type}")
    bias = c.device(numbers(c, "bias", bias_type, length + stride))
    is_mask = "RELU" in name
    leading = 128 if is_mask else 24
    shape = (work.batches, work.n, leading // 8 if is_mask else leading)
    auxiliary = c.device(c.values("mask", "u1", shape, 0, 255) if is_mask else numbers(c, "aux", work.result, shape))
    is_batch = work.batches > 1
    if has_bias:
        work.set("i8", BIAS_POINTER=bias.address, BIAS_BATCH_STRIDE=stride * is_batch)
    if has_auxiliary:
        work.set("i8", EPILOGUE_AUX_POINTER=auxiliary.address, EPILOGUE_AUX_LD=leading)
        work.set("i8", EPILOGUE_AUX_BATCH_STRIDE=leading * work.n * is_batch)
    # NVIDIA's GELU uses the hardware's approximate tanh.
    loose = {"tolerance": 3e-2 if "BF" in work.result else 4e-3} if "GELU" in name else {}
    work.run(**loose)
    c.close("bias", bias, scale=32, **loose)
    if is_mask:
        c.same("mask", np.unpackbits(c.read(auxiliary), axis=2, bitorder="little")[:, :, : work.m])
    else:
        c.close("auxiliary", auxiliary, scale=8)


@family(cases=120)
def transform(c):
    kinds = ["R_32F", "R_16F", "R_16BF", "R_8I", "R_8I", "R_32I"]
    scale = c.each("scale", ["R_32F", "R_32F", "R_32F", "R_64F", "C_32F", "R_16F"])
    source = c.note("source", c.pick("source_type", kinds) if scale == "R_32F" else scale)
    target = c.note("target", c.pick("target_type", kinds) if scale == "R_32F" and c.chance("converts") else source)
    c.pick("edges", [0, 0, 0.05])
    m, n, batches = c.pick("m", [1, 3, 5]), c.pick("n", [1, 2, 7]), c.pick("batches", [1, 2])
    descriptor, mode = make(c, "MatrixTransformDesc", f"CUDA_{scale}"), c.pick("pointer_mode", [0, 0, 1])
    operations = {f"TRANS{name}": c.pick(f"trans{name}", [0, 1, 2]) for name in "AB"}
    configure(c, "MatrixTransformDesc", "MATRIX_TRANSFORM_DESC", descriptor, "i4", POINTER_MODE=mode, **operations)
    terms = []
    for name in "AB":
        factor = encode([c.pick(f"factor_{name}", [0, 1, 1, 0.5, -100])], dtype_of(scale))
        shape = (n, m) if operations[f"TRANS{name}"] else (m, n)
        term = matrix(c, name, source, *shape, batches, c.chance(f"rows_{name}"))
        is_absent = not mode and decode(factor)[0] == 0 and c.chance(f"absent_{name}")
        terms += [c.device(factor) if mode else factor, *((None, None) if is_absent else term)]
    result = matrix(c, "c", target, m, n, batches, c.chance("rows_c"))
    c.cublasLtMatrixTransform(c.shared("cublasLtCreate"), descriptor, *terms, *result, None)
    c.close("c", result[0], scale=100, any_nonfinite=scale[0] == "C")


@family(cases=4)
def attributes(c):
    """Every attribute's size and default, and what it takes."""
    kind = c.each("kind", DESCRIPTORS)
    enumeration, arguments = DESCRIPTORS[kind]
    get, put = c.attempt[f"cublasLt{kind}GetAttribute"], c.attempt[f"cublasLt{kind}SetAttribute"]
    for attribute in c.enum(enumeration):
        descriptor = c.struct(f"cublasLt{kind}Opaque_t")
        c[f"cublasLt{kind}Init_internal"](descriptor, ctypes.sizeof(descriptor), *arguments)
        size = c.quiet[f"cublasLt{kind}GetAttribute"](descriptor, attribute, None, 0, OUT)[1]
        value, one = np.zeros(size, "u1"), np.eye(1, size, dtype="u1")[0]
        c.quiet[f"cublasLt{kind}GetAttribute"](descriptor, attribute, value, size, None)
        c.value(f"{attribute}:default", value)
        c.value(f"{attribute}:set", c.quiet[f"cublasLt{kind}SetAttribute"](descriptor, attribute, one, size))
        c.quiet[f"cublasLt{kind}GetAttribute"](descriptor, attribute, value, size, None)
        c.value(f"{attribute}:after", value)
    descriptor, room = make(c, kind, *arguments), np.zeros(8, "u8")
    for attribute, size in ((0, 4), (0, 2), (0, 8), (999, 4)):
        get(descriptor, attribute, room, size, OUT)
        put(descriptor, attribute, room, size)


@family(cases=4)
def algorithms(c):
    """Which algorithms exist depends on the GPU, so only the form of the answers is compared."""
    types = c.each("types", [("R_32F", "R_32F", "32F", "R_32F"), MIXED[1], MIXED[10], MIXED[11]])
    work = Matmul(c, types, [8, 16], [False] * 3, 8)
    best, preference = c.struct("cublasLtMatmulHeuristicResult_t"), make(c, "MatmulPreference")
    query = (work.handle, work.descriptor, *work.layouts())
    c.value("found", c.cublasLtMatmulAlgoGetHeuristic(*query, preference, 1, best, OUT))
    c.attempt.cublasLtMatmulAlgoGetHeuristic(*query, preference, 0, best, OUT)
    c.cublasLtMatmulAlgoCheck(*query, best.algo, c.struct("cublasLtMatmulHeuristicResult_t"))
    for attribute in c.enum("cublasLtMatmulAlgoCapAttributes_t"):
        size = c.attempt.cublasLtMatmulAlgoCapGetAttribute(best.algo, attribute, None, 0, OUT)[1]
        c.value(attribute, attribute.endswith("_IDS") or size)
    for attribute in c.enum("cublasLtMatmulAlgoConfigAttributes_t"):
        size = c.cublasLtMatmulAlgoConfigGetAttribute(best.algo, attribute, None, 0, OUT)
        c.value(attribute, size)
        value = np.zeros(size, "u1")
        c.cublasLtMatmulAlgoConfigGetAttribute(best.algo, attribute, value, size, OUT)
        c.attempt.cublasLtMatmulAlgoConfigSetAttribute(best.algo, attribute, value, size)
    work.run(best.algo)
    kinds = (f"CUBLAS_COMPUTE_{types[2]}", *(f"CUDA_{types[i]}" for i in (3, 0, 0, 1, 1)))
    first, count = c.cublasLtMatmulAlgoGetIds(work.handle, *kinds, 1, OUT, OUT)
    c.value("count", count)
    c.cublasLtMatmulAlgoInit(work.handle, *kinds, first, best.algo)
    c.attempt.cublasLtMatmulAlgoInit(work.handle, *kinds, 9999, best.algo)


@family(cases=1)
def about(c):
    c.cublasLtDestroy(c.cublasLtCreate(OUT))
    c.value("cublasLtGetVersion", c.quiet.cublasLtGetVersion() // 10000)
    c.value("cublasLtGetCudartVersion", c.quiet.cublasLtGetCudartVersion() // 1000)
    c.value("major", c.cublasLtGetProperty("MAJOR_VERSION", OUT))
    c.cublasLtGetStatusName(7)
    c.value("cublasLtGetStatusString", bool(c.quiet.cublasLtGetStatusString(7)))
    capacity = c.cublasLtHeuristicsCacheGetCapacity(OUT)
    c.cublasLtHeuristicsCacheSetCapacity(5)
    c.value("capacity", [capacity, c.cublasLtHeuristicsCacheGetCapacity(OUT)])
    c.cublasLtHeuristicsCacheSetCapacity(capacity)
