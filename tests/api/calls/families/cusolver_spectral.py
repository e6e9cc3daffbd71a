"""Eigenvalues and singular values. Vectors are not unique, so they are held to the identities that define them."""

import numpy as np
from oracle import OUT, family

from ._dense import Solver, real_of, triangle
from ._factors import adjoint, hermitian, invertible


def jacobi(p, kind):
    """Gives whether the values will be sorted."""
    c = p.c
    p["params"] = c[f"cusolverDnCreate{kind.title()}Info"](OUT)
    c.defer(c.attempt[f"cusolverDnDestroy{kind.title()}Info"], p["params"])
    if not c.chance("configured"):
        return True
    c[f"cusolverDnX{kind}SetTolerance"](p["params"], c.pick("tolerance", [0.0, -1.0]))
    c[f"cusolverDnX{kind}SetMaxSweeps"](p["params"], c.pick("sweeps", [50, 200]))
    c[f"cusolverDnX{kind}SetSortEig"](p["params"], c.pick("sort", [0, 1]))
    return c.chosen["sort"] == 1 or not p.has("Batched")


def jacobi_report(p, kind):
    status, residual = p.c.attempt[f"cusolverDnX{kind}GetResidual"](p["handle"], p["params"], OUT)
    p.c.holds("residual", status or 0 <= residual < 1e-2)
    status, sweeps = p.c.attempt[f"cusolverDnX{kind}GetSweeps"](p["handle"], p["params"], OUT)
    p.c.holds("sweeps", status or 0 <= sweeps <= 200)


def is_orthonormal(p, label, columns):
    p.is_near(label, adjoint(columns) @ columns, np.eye(columns.shape[2]))


def close_values(p, values):
    p.c.close("values", values, tolerance=1e-11 if "64" in p.type else 1e-4, scale=8)


@family(cases=196)
def symmetric(c):
    p = Solver(c, "([SD]sy|[CZ]he)ev(d|j|jBatched)|Xsyev(d|Batched)")
    n, is_sorted = p.size("n"), jacobi(p, "syevj") if p.has("evj") else True
    values = hermitian(p, n, ["none"] * 9 + ["nan"])
    stored = np.where(triangle(n, p.choose("uplo", [0, 1]) == 0), values, 55)
    p.operand("a", stored)
    p.matrix("w", n, 1, real_of(p.type), leading=n)
    p.choose("jobz", [0, 1, 1])
    if not p.run():
        return
    if c.chosen["flaw"] == "nan" and n:
        return c.holds("noticed", c.read(p["info"]).any() or np.isnan(p.result("w")).any())
    p.observe("info")
    p.padding("a")
    w = p.result("w")[:, :, 0]
    close_values(p, w if is_sorted else np.sort(w))
    if p["jobz"]:
        vectors = p.result("a")
        p.is_near("eigenvectors", values @ vectors / 8, vectors * w[:, None, :] / 8)
        is_orthonormal(p, "orthonormal", vectors)
    if p.has("evj"):
        jacobi_report(p, "syevj")


@family(cases=60)
def general(c):
    p = Solver(c, "Xgeev")
    n, is_real = p.size("n"), p.type.startswith("R")
    values = invertible(p, n, n, shuffled=c.chance("shuffled"))
    p.operand("a", values)
    is_split = is_real and c.chance("split")
    p.matrix("w", 2 * n if is_split else n, 1, p.type if is_split else p.type.replace("R_", "C_"))
    p.matrix("vl", n, n)
    p.matrix("vr", n, n)
    p.choose("jobvl", [0] * 9 + [1])
    p.choose("jobvr", [0, 1, 1])
    if not p.run():
        return
    p.observe("info")
    w = p.result("w")[0, :, 0]
    w = w[:n] + 1j * w[n:] if is_split else w
    close_values(p, [np.sort(w.real), np.sort(w.imag)])
    if p["jobvr"]:
        vectors = p.result("vr")[0].astype(complex)
        for j in np.flatnonzero(w.imag > 0) if is_real else []:
            pair = vectors[:, j] + 1j * vectors[:, j + 1]
            vectors[:, j], vectors[:, j + 1] = pair, pair.conj()
        p.is_near("eigenvectors", values[0] @ vectors / 8, vectors * w / 8)
        p.is_near("normalised", np.linalg.norm(vectors, axis=0), 1)


def check_triplets(p, values, s, u, v):
    """Either of `u` and `v` may be None."""
    for label, vectors, matrix in (("u", u, adjoint(values)), ("v", v, values)):
        if vectors is not None:
            is_orthonormal(p, f"{label}_orthonormal", vectors)
            p.is_near(f"{label}_lengths", np.linalg.norm(matrix @ vectors[:, :, : s.shape[1]], axis=1), s)
    if u is not None and v is not None:
        p.is_near("triplets", values @ v[:, :, : s.shape[1]] / 8, u[:, :, : s.shape[1]] * s[:, None, :] / 8)


@family(cases=120)
def gesvd(c):
    p = Solver(c, "[SDCZX]gesvd")
    m, n = p.size("m"), p.size("n")
    if not c.chance("wide", 0.1):
        m, n = p["m"], p["n"] = max(m, n), min(m, n)
    order, left, right = min(m, n), c.pick("left", "AASSON"), c.pick("right", "AASSON")
    values = p.operand("a", invertible(p, m, n))
    p.matrix("s", order, 1, real_of(p.type))
    p.matrix("u", m, m if left == "A" else order)
    p.matrix("vt", n, n)
    p.update(jobu=ord(left), jobvt=ord(right))
    if not p.run():
        return
    p.observe("info")
    s = p.result("s")[:, :, 0]
    close_values(p, s)
    u = None if left == "N" else p.result("a")[:, :, :order] if left == "O" else p.result("u")
    v = None if right == "N" else adjoint(p.result("a" if right == "O" else "vt")[:, :order])
    if order:
        check_triplets(p, values, s, u, v)


@family(cases=144)
def jacobi_svd(c):
    p = Solver(c, "[SDCZ]gesvd(j|jBatched|aStridedBatched)")
    m, n = p.size("m"), p.size("n")
    is_sorted, rank = True, min(m, n)
    if p.has("gesvda"):
        m, n = p["m"], p["n"] = max(m, n), rank
        rank = p["rank"] = min(p.size("rank", least=1), n)
        p["h_r_nrmf"] = np.full(p.batches, 77.0) if c.chance("residuals") else None
    else:
        is_sorted = jacobi(p, "gesvdj")
    is_thin = p.has("gesvda") or (p.has("j$") and p.choose("econ", [0, 1]))
    values = p.operand("a", invertible(p, m, n))
    p.matrix("s", rank, 1, real_of(p.type), leading=rank)
    p.matrix("u", m, rank if is_thin else m)
    p.matrix("v", n, rank if is_thin else n)
    p.choose("jobz", [0, 1, 1])
    if not p.run():
        return
    p.observe("info")
    s = p.result("s")[:, :, 0]
    close_values(p, s if is_sorted else np.sort(s))
    if p["jobz"] and rank:
        check_triplets(p, values, s, p.result("u"), p.result("v"))
        p.padding("u")
    if not p.has("gesvda"):
        jacobi_report(p, "gesvdj")
    elif p["h_r_nrmf"] is not None and p["jobz"] and rank:
        c.close("residuals", p["h_r_nrmf"], tolerance=1e-3)
