"""cuSOLVER's factorisations and linear systems."""

import numpy as np
from oracle import OUT, family

from ._dense import Solver, triangle
from ._factors import hermitian, invertible, pivots_of, triangular_factors


def in_triangle(p, values):
    values[:, ~triangle(values.shape[1], p.choose("uplo", [0, 1]) == 0)] = np.nan
    return p.operand("a", values)


def observe_triangle(p):
    """For the routines in which NVIDIA's library uses the other triangle as a workspace."""
    p.c.close("factor", np.where(triangle(p["n"], p["uplo"] == 0), p.result("a"), 0), tolerance=1e-5)


def check(p, *names):
    """After a flaw, only `info` is defined."""
    if p.run():
        p.observe("info", *(names if p.c.chosen.get("flaw", "none") == "none" else ()))


@family(cases=90)
def getrf(c):
    p = Solver(c, "[SDCZX]getrf")
    m, n, pivoting = p.size("m"), p.size("n"), c.chance("pivoting", 0.7)
    p.operand("a", invertible(p, m, n, shuffled=pivoting and m >= n, flaws=["none"] * 4 + ["zero_column", "nan"]))
    p.integers("ipiv", min(m, n), p.index_type)
    p["devipiv"] = p["ipiv"] = p["ipiv"] if pivoting else None
    check(p, "ipiv", "a")


@family(cases=60)
def getrs(c):
    p = Solver(c, "[SDCZX]getrs")
    n = p.size("n")
    p.choose("trans", [0, 1, 2])
    p.operand("a", triangular_factors(p, n))
    p["devipiv"] = p["ipiv"] = pivots_of(p, n, p.index_type)
    p.matrix("b", n, p.size("nrhs"))
    check(p, "b")


@family(cases=135)
def potrf(c):
    p = Solver(c, "[SDCZX]potrf(Batched)?")
    in_triangle(p, hermitian(p, p.size("n"), ["none"] * 4 + ["nan", "inf", "negative", "zero_column"]))
    if not p.has("Batched"):
        return check(p, "a")
    check(p)
    if c.chosen["flaw"] == "none" and not c.chosen["spoil"]:
        observe_triangle(p)


@family(cases=90)
def potrs(c):
    p = Solver(c, "[SDCZX]potrs(Batched)?")
    n = p.size("n")
    in_triangle(p, triangular_factors(p, n))
    p.matrix("b", n, p.choose("nrhs", [1, 1, 1, 1, 2, 0]))
    check(p, "b")


@family(cases=90)
def invert(c):
    p = Solver(c, "[SDCZ]potri|Xtrtri")
    n = p.size("n")
    values = triangular_factors(p, n)
    if c.pick("flaw", ["none"] * 4 + ["zero"]) == "zero" and n:
        values[:, n // 2, n // 2] = 0
    in_triangle(p, values)
    p.choose("diag", [0, 1])
    check(p, "a")


@family(cases=80)
def sytrf(c):
    """Factors a symmetric matrix, with blocks of two on the diagonal if it has zeros there, and solves with it."""
    p = Solver(c, "[SDCZ]sytrf")
    n = p.size("n")
    values = invertible(p, n, n, shuffled=False)
    if c.chance("indefinite"):
        values = values[:, ::-1].copy()
    values = values + values.transpose(0, 2, 1)
    in_triangle(p, values.copy())
    p.integers("ipiv", n)
    if not c.chosen["indefinite"] and c.chance("unpivoted", 0.3):
        p["ipiv"] = None
    if not p.run():
        return
    p.observe("info", "ipiv", *(["a"] if p["ipiv"] else []))
    if not p["ipiv"]:
        observe_triangle(p)
    p["ipiv"] = p["ipiv"] and c.device(c.read(p["ipiv"]).astype("i8"))
    b = p.matrix("b", n, p.size("nrhs"))
    p.call("cusolverDnXsytrs")
    p.is_near("solves", values @ p.result("b"), b)


@family(cases=70)
def geqrf(c):
    p = Solver(c, "[SDCZX]geqrf")
    m, n = p.size("m"), p.size("n")
    p.operand("a", invertible(p, m, n, shuffled=False))
    p.matrix("tau", min(m, n), 1)
    check(p, "a", "tau")


@family(cases=120)
def reflect(c):
    p = Solver(c, "[SD]or[gm]qr|[CZ]un[gm]qr")
    m, n = p.size("m"), p.size("n")
    if p.has("gqr") and not c.chance("wide", 0.1):
        n = p["n"] = min(m, n)
    order = m if p.has("gqr") or p.choose("side", [0, 1]) == 0 else n
    k = p["k"] = min(p.size("k"), n if p.has("gqr") else order)
    p.choose("trans", [0, 1, 2])
    p.operand("a", p.numbers("a", (1, order, n if p.has("gqr") else k)) / 8)
    p.operand("tau", p.numbers("tau", (1, k, 1)) / 2)
    p.matrix("c", m, n)
    check(p, "a", "c")


@family(cases=4)
def handle(c):
    c.value("version", c.cusolverGetVersion(OUT) // 1000)
    c.value("major", c.cusolverGetProperty("MAJOR_VERSION", OUT))
    solver, stream = c.cusolverDnCreate(OUT), c.cuStreamCreate(OUT, 0)
    c.value("default", c.cusolverDnGetDeterministicMode(solver, OUT))
    c.attempt.cusolverDnSetDeterministicMode(solver, c.each("mode", range(4)))
    c.value("after", c.cusolverDnGetDeterministicMode(solver, OUT))
    c.cusolverDnSetStream(solver, stream)
    c.holds("stream", c.cusolverDnGetStream(solver, OUT) == stream)
    c.cusolverDnDestroy(solver)
    c.cuStreamDestroy_v2(stream)
