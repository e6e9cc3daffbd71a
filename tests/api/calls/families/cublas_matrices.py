"""cuBLAS's levels 2 and 3. What a routine must not read holds NaNs."""

import numpy as np
from oracle import family

from ._dense import MIXED, Problem, real_of, triangle


def start(c, pattern, **options):
    p = Problem(c, pattern, **options)
    p.choose_pointer_mode()
    return p


def banded(values, below, above):
    batches, rows, columns = values.shape
    stored = np.full((batches, below + above + 1, columns), np.nan, values.dtype)
    for j in range(columns):
        for i in range(max(0, j - above), min(rows, j + below + 1)):
            stored[:, above + i - j, j] = values[:, i, j]
    return stored


def store_triangle(p, values):
    """In full, band or packed storage, as the routine's name says."""
    is_lower = p["uplo"] == 0
    if p.has("^.[sht]b"):
        k = p.choose("k", [0, 1, 2, 5])
        p.operand("a", banded(values, k if is_lower else 0, 0 if is_lower else k))
    elif p.has("^.[sht]p"):
        p.operand("a", values[0].T[triangle(values.shape[1], is_lower).T].reshape(1, -1, 1))
    else:
        p.operand("a", values)


@family(cases=320)
def gemv(c):
    p = start(c, "[SDCZ]g[eb]mv_v2|([SDCZ]|HS[HS]|TS[TS])gemv(Strided)?Batched")
    result = scale = p.type
    if p.has("^[HT]S"):
        p.type, scale = "R_16F" if p.has("^H") else "R_16BF", "R_32F"
        result = scale if p.has("^.SS") else p.type
    m, n, alpha, beta = p.size("m"), p.size("n"), p.factor("alpha", scale), p.factor("beta", scale)
    if p.has("gbmv"):
        below, above = p.choose("kl", [0, 1, 3]), p.choose("ku", [0, 1, 2])
        p.operand("a", banded(p.numbers("a", (1, m, n)), below, above))
    else:
        p.matrix("a", m, n, unread=alpha == 0)
    if p.choose("trans", [0, 1, 2]):
        m, n = n, m
    p.vector("x", n, steps=(1, 1, 1, 2, -1, -2, 0), unread=alpha == 0)
    p.vector("y", m, result, unread=beta == 0)
    p.check("y")


@family(cases=1)
def long_band(c):
    """A product that looked outside the band would take hours."""
    n, one = 1_000_000, np.float32(1)
    a, x, y = (c.device(c.values(name, "f4", size)) for name, size in (("a", 3 * n), ("x", n), ("y", n)))
    c.cublasSgbmv_v2(c.shared("cublasCreate_v2"), "CUBLAS_OP_N", n, n, 1, 1, one, a, 3, x, 1, one, y, 1)
    c.same("y", c.read(y) + 0)


@family(cases=168)
def symmetric_vector(c):
    p = start(c, "[SDCZ](sy|he|[sh][bp])mv_v2")
    n, _ = p.size("n"), p.choose("uplo", [0, 1])
    store_triangle(p, p.square("a", n))
    p.vector("x", n, unread=p.factor("alpha") == 0)
    p.vector("y", n, unread=p.factor("beta") == 0)
    p.check("y")


@family(cases=240)
def triangular_vector(c):
    p = start(c, "[SDCZ]t[rbp][ms]v_v2")
    n, _ = p.size("n"), p.choose("uplo", [0, 1])
    p.choose("trans", [0, 1, 2])
    p.choose("diag", [0, 1])
    store_triangle(p, p.square("a", n, solvable=p.has("sv")))
    p.vector("x", n)
    p.check("x")


@family(cases=260)
def rank_one(c):
    p = start(c, "[SDCZ](ger[uc]?|(syr|her|[sh]pr)2?)_v2")
    m = n = p.size("n")
    p.choose("uplo", [0, 1])
    if p.has("ger"):
        m = p.size("m")
        p.matrix("a", m, n)
    else:
        store_triangle(p, p.square("a", n))
    alpha = p.factor("alpha", real_of(p.type) if p.has("h[ep]r_") else p.type)
    p.vector("x", m, unread=alpha == 0)
    p.vector("y", n)
    p.check("a")


def operand(p, name, trans, rows, columns, *type_name, **options):
    shape = (columns, rows) if p[trans] else (rows, columns)
    p.matrix(name, *shape, *type_name, **options)


def product(p, result, scale):
    m, n, k = p.size("m"), p.size("n"), p.size("k")
    p.choose("transa", [0, 0, 1, 2])
    p.choose("transb", [0, 0, 1, 2])
    align = 4 if p.type == "R_8I" else 1
    alpha, beta = p.factor("alpha", scale), p.factor("beta", scale)
    operand(p, "a", "transa", m, k, unread=alpha == 0, align=align)
    operand(p, "b", "transb", k, n, align=align)
    p.matrix("c", m, n, result, unread=beta == 0)
    if p.has("Strided") and p.c.chance("broadcast", 0.2):
        p["stridea"] = 0
    p.check("c", scale=32 if scale == "R_16F" else 8)


@family(cases=228)
def gemm(c):
    p = start(c, "[SDCZH]gemm(3m)?(_v2|(Strided)?Batched)?")
    mode = c.pick("math", ["CUBLAS_DEFAULT_MATH"] * 3 + ["CUBLAS_PEDANTIC_MATH", "CUBLAS_TF32_TENSOR_OP_MATH"])
    c.cublasSetMathMode(p["handle"], mode)
    c.defer(c.quiet.cublasSetMathMode, p["handle"], 0)
    product(p, p.type, p.type)


@family(cases=240)
def mixed_gemm(c):
    p = start(c, "Gemm((Strided)?Batched)?Ex|[SC]gemm(3m)?Ex")
    kinds = [kind for kind in MIXED if p.has("^G") or kind[3] == p.type]
    p.type, result, compute, scale = c.pick("types", kinds)
    if c.chance("odd_result", 0.1):
        result = c.pick("result", ["R_16F", "R_16BF", "R_32F", "R_64F"]) if result[0] == "R" else result
    p["computetype"] = f"CUBLAS_COMPUTE_{compute}"
    p.choose("algo", [-1, -1, 99, 0, 3, 100])
    product(p, result, scale)


@family(cases=48)
def in_place(c):
    """The manual does not promise these, but NVIDIA's library gets them right at small sizes."""
    p = start(c, "[SDCZ](gemm|gemv)_v2", edges=False)
    n = c.pick("n", [2, 3, 8])
    p.update(m=n, n=n, k=n, trans=0, transa=0, transb=0)
    p.factor("alpha")
    p.factor("beta")
    p.matrix("a", n, n)
    p.matrix("b", n, n)
    shared = c.pick("shared", "ab") if p.has("gemm") else "b"
    p.update(c=p[shared], ldc=p[f"ld{shared}"], x=p["b"], y=p["b"], incx=1, incy=1)
    p.call()
    p.observe(shared)


@family(cases=216)
def rank_k(c):
    p = start(c, "[SDCZ](sy|he)r(k_v2|2k_v2|kx)")
    n, k, _ = p.size("n"), p.size("k"), p.choose("uplo", [0, 1])
    p.choose("trans", [0, 0, 0, 2, 2, 1] if p.has("her") else [0, 0, 0, 1, 1, 2])
    alpha = p.factor("alpha", real_of(p.type) if p.has("herk_") else p.type)
    beta = p.factor("beta", real_of(p.type) if p.has("her") else p.type)
    operand(p, "a", "trans", n, k, unread=alpha == 0)
    operand(p, "b", "trans", n, k)
    p.matrix("c", n, n, unread=beta == 0)
    p.check("c")


@family(cases=252)
def one_sided(c):
    p = start(c, "[SDCZ]((sy|he|tr)mm_v2|trsm(_v2|Batched))")
    m, n, _ = p.size("m"), p.size("n"), p.choose("uplo", [0, 1])
    if p.has("tr"):
        p.choose("trans", [0, 1, 2])
        p.choose("diag", [0, 1])
    p.operand("a", p.square("a", n if p.choose("side", [0, 1]) else m, solvable=p.has("trsm")))
    p.matrix("b", m, n, unread=p.factor("alpha") == 0)
    p.matrix("c", m, n, unread=p.has("tr") or p.factor("beta") == 0)
    if p.has("trmm") and c.chance("in_place"):
        p.update(c=p["b"], ldc=p["ldb"])
    p.check("b", "c")


@family(cases=144)
def elementwise(c):
    p = start(c, "[SDCZ](geam|dgmm)")
    m, n = p.size("m"), p.size("n")
    p["transa"] = p.choose("transa", [0, 0, 1, 2]) if p.has("geam") else 0
    p.choose("transb", [0, 0, 1, 2])
    operand(p, "a", "transa", m, n, unread=p.factor("alpha") == 0 and p.has("geam"))
    operand(p, "b", "transb", m, n, unread=p.factor("beta") == 0)
    p.vector("x", n if p.choose("mode", [0, 1]) else m, steps=(1, 2, -1, -2, 0))
    p.matrix("c", m, n, unread=True)
    if (shared := c.pick("shared", "cccab")) != "c" and p.shapes[shared][:2] == (m, n):
        p.update(c=p[shared], ldc=p[f"ld{shared}"])
    p.check("a", "b", "c", signed_zeros=p.type.startswith("R"))


@family(cases=40)
def pack(c):
    p = start(c, "[SDCZ](tpttr|trttp)")
    n, _ = p.size("n"), p.choose("uplo", [0, 1])
    p.matrix("a", n, n)
    p.matrix("ap", n * (n + 1) // 2, 1)
    p.check("a", "ap", exactly=True)
