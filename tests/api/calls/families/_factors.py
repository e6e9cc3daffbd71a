"""Well-conditioned matrices and factors, whose every element is exact."""

import numpy as np


def spoilt(p, values, flaws):
    flaw = p.c.pick("flaw", flaws) if flaws else "none"
    if flaw != "none" and values.size:
        place = p.c.integer("place", 0, min(values.shape[1:]) - 1)
        if flaw == "zero_column":
            values[-1, :, place] = values[-1, place, :] = 0
        else:
            values[-1, place, place] = {"nan": np.nan, "inf": np.inf, "negative": -1}[flaw]
    return values


def invertible(p, rows, columns, shuffled=True, flaws=()):
    """Each column has one large element, so that the choice of pivots is clear."""
    values = p.numbers("a", (p.batches, rows, columns)) / 4
    order = range(min(rows, columns))
    values[:, order, order] += 8 + np.arange(len(order))
    values = spoilt(p, values, flaws)
    return values[:, p.c.permutation("rows", rows)] if shuffled else values


def hermitian(p, n, flaws=()):
    """Positive definite."""
    values = invertible(p, n, n, shuffled=False)
    return spoilt(p, (values + values.conj().transpose(0, 2, 1)) / 2, flaws)


def triangular_factors(p, n):
    values = p.numbers("a", (p.batches, n, n)) / 8
    values[:, range(n), range(n)] = values[:, range(n), range(n)].real + 2
    return values


def pivots_of(p, n, dtype):
    if not p.c.chance("pivoting", 0.8):
        return None
    draws = p.c.values("pivots", "i4", (p.batches, n), 0, 1000)
    return p.c.device((1 + np.arange(n) + draws % np.arange(n, 0, -1)).astype(dtype))


def adjoint(values):
    return values.conj().transpose(0, 2, 1)
