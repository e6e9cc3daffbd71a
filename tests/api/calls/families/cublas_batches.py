"""cuBLAS's factorisations of batches."""

import numpy as np
from oracle import family

from ._dense import Problem
from ._factors import invertible, pivots_of, triangular_factors


def start(c, pattern):
    p = Problem(c, pattern, edges=False)
    p.integers("info", p.batches)
    p["devinfoarray"] = p["infoarray"] = p["info"]
    return p


def with_host_info(p):
    """These routines report a bad argument's position on the host."""
    p["info"] = np.array([77], "i4")
    p.c.defer(p.c.value, "position", p["info"])


@family(cases=80)
def getrf(c):
    p = start(c, "[SDCZ]getrfBatched")
    n, pivoting = p.size("n"), c.chance("pivoting", 0.7)
    values = p.operand("a", invertible(p, n, n, shuffled=pivoting, flaws=["none", "none", "zero_column"]))
    p.integers("p", (p.batches, n))
    if not pivoting:
        p["p"] = None
    if c.chosen["flaw"] == "none":
        p.check("info", "p", "a")
    elif p.run():
        # After a zero pivot, the factors are not unique.
        p.observe("info")
        if not pivoting:
            return
        for matrix, pivots in zip(values, c.read(p["p"])):
            for row, other in enumerate(pivots - 1):
                matrix[[row, other]] = matrix[[other, row]]
        factors = p.result("a")
        p.is_near("product", (np.tril(factors, -1) + np.eye(n)) @ np.triu(factors), values)


@family(cases=60)
def getrs(c):
    p = start(c, "[SDCZ]getrsBatched")
    n = p.size("n")
    p.choose("trans", [0, 1, 2])
    p.operand("a", triangular_factors(p, n))
    p["devipiv"] = pivots_of(p, n, "i4")
    p.matrix("b", n, p.size("nrhs"))
    with_host_info(p)
    p.check("b")


@family(cases=96)
def invert(c):
    p = start(c, "[SDCZ](getri|matinv)Batched")
    n = p.size("n")
    values = triangular_factors(p, n) if p.has("getri") else invertible(p, n, n)
    is_singular = n > 0 and c.chance("singular", 0.2)
    if is_singular:
        values[-1, :, n // 2] = 0
    p.operand("a", values)
    p["p"] = pivots_of(p, n, "i4")
    p.matrix("c", n, n)
    p.update(ainv=p["c"], lda_inv=p["ldc"])
    if n <= 3 and c.chance("in_place", 0.3):
        p.update(c=p["a"], ldc=p["lda"], ainv=p["a"], lda_inv=p["lda"])
    p.check("info", *([] if is_singular else ["a", "c"]))


@family(cases=60)
def geqrf(c):
    p = start(c, "[SDCZ]geqrfBatched")
    m, n = p.size("m"), p.size("n")
    p.operand("a", invertible(p, m, n, shuffled=False))
    p.matrix("tau", min(m, n), 1)
    with_host_info(p)
    p.check("a", "tau")


@family(cases=60)
def gels(c):
    p = start(c, "[SDCZ]gelsBatched")
    n = p.size("n")
    m = p["m"] = max(n + c.pick("extra_rows", [0, 0, 1, 3, 3, -1]), 0)
    p.choose("trans", [0] * 7 + [1])
    p.operand("a", invertible(p, m, n, shuffled=False, flaws=["none"] * 3 + ["zero_column"]))
    p.matrix("c", m, p.size("nrhs"))
    with_host_info(p)
    if p.run():
        p.observe("info")
        if c.chosen["flaw"] == "none":
            c.close("solution", p.result("c")[:, :n], tolerance=1e-4)
