"""Sparse and dense operands for the families of cuSPARSE."""

import numpy as np
from oracle import DATA_TYPES, OUT, decode, encode

LETTERS = {"S": "R_32F", "D": "R_64F", "C": "C_32F", "Z": "C_64F"}
FOUR_TYPES = list(LETTERS.values())
INDEX_TYPES = {"i4": "CUSPARSE_INDEX_32I", "i8": "CUSPARSE_INDEX_64I"}
# Without the largest numbers, whether a sum overflows does not depend on its order.
EDGES = [np.nan, np.inf, -np.inf, -0.0]


def handle(c):
    return c.shared("cusparseCreate")


def dtype_of(name):
    return DATA_TYPES[f"CUDA_{name}"]


def edge_fraction(c, fraction=0.1):
    return fraction * c.chance("edges", 0.35)


def values(c, label, name, count, edges=0):
    return c.values(label, dtype_of(name), count, edges=0 if name.endswith("I") else edges, edge_values=EDGES)


def overwrite(c, buffer, array):
    c.sync()
    if array.size:
        c.quiet.cuMemcpyHtoD_v2(buffer, array, array.nbytes)
    c.sync()


class Scalars:
    """Puts factors on the host or on the device, and sets the pointer mode for the case."""

    def __init__(self, c, name):
        self.c, self.name, self.on_device = c, name, c.chance("scalars_on_device", 0.25)
        if self.on_device:
            c.cusparseSetPointerMode(handle(c), "CUSPARSE_POINTER_MODE_DEVICE")
            c.defer(c.quiet.cusparseSetPointerMode, handle(c), "CUSPARSE_POINTER_MODE_HOST")

    def place(self, array):
        return self.c.device(array) if self.on_device else array

    def read(self, placed):
        return self.c.read(placed) if self.on_device else placed

    def factor(self, label, options):
        value = self.c.pick(label, options)
        return self.place(encode([value if self.name.startswith("C") else value.real, 0], dtype_of(self.name)))

    def alpha(self, label="alpha"):
        return self.factor(label, [1, 1, 2 - 1j, -3, 0])

    def beta(self):
        return self.factor("beta", [0, 0, 1, -2 + 1j])


class Pattern:
    """Where a sparse matrix has entries. `major` and `minor` are their rows and columns, unless it is by columns."""

    def __init__(self, c, label, lines, length, diagonal=None, shuffled=False, base=None):
        present = c.values(f"{label}_pattern", "i4", (lines, length), low=0, high=9) < c.pick(
            f"{label}_density", [4, 4, 7, 7, 10, 1]
        )
        if diagonal is not None:
            np.fill_diagonal(present, diagonal)
        self.present, self.base = present, c.pick(f"{label}_base", [0, 0, 1]) if base is None else base
        self.major, self.minor = np.nonzero(present)
        self.count = c.note(f"{label}_count", len(self.major))
        if shuffled:
            self.minor = self.minor[np.lexsort((c.permutation(f"{label}_order", self.count), self.major))]
        self.offsets = np.searchsorted(self.major, np.arange(lines + 1))

    def indices(self, c, array, dtype="i4"):
        return c.device((array + self.base).astype(dtype))

    def compressed(self, c):
        return self.indices(c, self.offsets), self.indices(c, self.minor)


class Sparse:
    """A descriptor of the generic interface."""

    def __init__(self, c, label, name, shape, form, edges=0, constant=False, index_type=None, batches=1, **pattern):
        self.type, self.form = name, form
        self.pattern = p = Pattern(c, label, *(shape[::-1] if form == "Csc" else shape), **pattern)
        index_type = index_type or c.pick(f"{label}_indices", ["i4", "i4", "i8"])
        self.major = p.indices(c, np.tile(p.major if form == "Coo" else p.offsets, batches), index_type)
        self.minor = p.indices(c, np.tile(p.minor, batches), index_type)
        self.values = c.device(values(c, label, name, p.count * batches, edges))
        types = [INDEX_TYPES[index_type]] * (1 if form == "Coo" else 2)
        arrays = (self.major, self.minor, self.values)
        create = c[f"cusparseCreate{'Const' * constant}{form}"]
        self.descriptor = create(OUT, *shape, p.count, *arrays, *types, p.base, f"CUDA_{name}")
        c.defer(c.attempt.cusparseDestroySpMat, self.descriptor)


class Result:
    """A sparse matrix whose entries the library counts first."""

    def __init__(self, c, name, shape, form, base, index_type="i4"):
        self.type, self.form, self.index_type = name, form, index_type
        self.major = None if form == "Coo" else c.device(np.full(shape[form == "Csc"] + 1, -1, index_type))
        types = [INDEX_TYPES[index_type]] * (1 if form == "Coo" else 2)
        create = c[f"cusparseCreate{form}"]
        self.descriptor = create(OUT, *shape, 0, self.major, None, None, *types, base, f"CUDA_{name}")
        c.defer(c.attempt.cusparseDestroySpMat, self.descriptor)

    def allocate(self, c):
        sizes = c.cusparseSpMatGetSize(self.descriptor, OUT, OUT, OUT)
        c.value("sizes", sizes)
        self.major = self.major or c.device(np.full(sizes[2], -1, self.index_type))
        self.minor = c.device(np.full(sizes[2], -1, self.index_type))
        self.values = c.device(encode(np.full(sizes[2], 7), dtype_of(self.type)))
        c[f"cusparse{self.form}SetPointers"](self.descriptor, self.major, self.minor, self.values)

    def observe_indices(self, c):
        c.same("major", self.major)
        c.same("minor", self.minor)


class Vector:
    def __init__(self, c, label, name, size, edges=0, constant=False):
        self.values = c.device(values(c, label, name, size, edges))
        self.descriptor = c[f"cusparseCreate{'Const' * constant}DnVec"](OUT, size, self.values, f"CUDA_{name}")
        c.defer(c.attempt.cusparseDestroyDnVec, self.descriptor)


class Dense:
    def __init__(self, c, label, name, shape, edges=0, constant=False, batches=1, shared=False):
        order = c.pick(f"{label}_order", ["COL", "ROW"])
        inner, outer = shape if order == "COL" else shape[::-1]
        leading = max(inner, 1) + c.pick(f"{label}_gap", [0, 0, 2])
        stride = leading * outer + (batches > 1) * (8 - leading * outer % 8)
        self.values = c.device(values(c, label, name, stride * batches, edges))
        create = c[f"cusparseCreate{'Const' * (constant and batches == 1)}DnMat"]
        self.descriptor = create(OUT, *shape, leading, self.values, f"CUDA_{name}", f"CUSPARSE_ORDER_{order}")
        c.defer(c.attempt.cusparseDestroyDnMat, self.descriptor)
        if batches > 1:
            c.cusparseDnMatSetStridedBatch(self.descriptor, batches, 0 if shared else stride)


def stored(shape, operation):
    """The shape of X, where op(X) has this one."""
    return shape[::-1] if operation else shape


def draw_operation(c, label, name):
    """NVIDIA's library refuses to conjugate real types."""
    return c.pick(label, [0, 0, 1, 2] if name.startswith("C") else [0, 1])


def draw_size(c, label):
    return c.pick(label, [1, 2, 3, 4, 5, 6] * 4 + [0])


def dominant(array, on_diagonal):
    """The values with 4 added to those on the diagonal, so that a solve is well conditioned."""
    return encode(decode(array) + 4 * on_diagonal, array.dtype)
