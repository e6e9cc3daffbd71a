"""cuSPARSE's handle and descriptors."""

import numpy as np
from oracle import OUT, family

from ._cusparse import FOUR_TYPES, Dense, Sparse, Vector, handle


@family(cases=1)
def library(c):
    own = c.cusparseCreate(OUT)
    c.defer(c.attempt.cusparseDestroy, own)
    c.value("version", [c.cusparseGetVersion(own, OUT), *(c.cusparseGetProperty(kind, OUT) for kind in range(3))])
    for status in range(13):
        c.cusparseGetErrorName(status)
        c.cusparseGetErrorString(status)
    c.value("defaults", [c.cusparseGetStream(own, OUT), c.cusparseGetPointerMode(own, OUT)])
    stream = c.cuStreamCreate(OUT, 0)
    c.defer(c.quiet.cuStreamDestroy_v2, stream)
    c.cusparseSetStream(own, stream)
    c.cusparseSetPointerMode(own, 1)
    c.attempt.cusparseSetPointerMode(own, 2)
    c.value("kept", [c.cusparseGetStream(own, OUT) == stream, c.cusparseGetPointerMode(own, OUT)])
    c.cusparseSetStream(own, None)
    c.attempt.cusparseCreateIdentityPermutation(handle(c), -1, c.scratch(4))
    c.attempt.cusparseGetStream(None, OUT)


@family(cases=20)
def traits(c):
    name, value = c.each("trait", ["Type", "FillMode", "DiagType", "IndexBase"]), c.each("value", range(5))
    made = c.cusparseCreateMatDescr(OUT)
    c.defer(c.attempt.cusparseDestroyMatDescr, made)
    c[f"cusparseGetMat{name}"](made)
    c.attempt[f"cusparseSetMat{name}"](made, value)
    c[f"cusparseGetMat{name}"](made)


@family(cases=36)
def sparse_descriptor(c):
    form, constant = c.each("format", ["Csr", "Csc", "Coo"]), c.each("constant", [False, True])
    a = Sparse(c, "a", c.pick("type", FOUR_TYPES), (3, 4), form, constant=constant)
    made, other = a.descriptor, c.scratch(1024)
    c.value("sizes", c.cusparseSpMatGetSize(made, OUT, OUT, OUT))
    c.value("kept", [c[f"cusparseSpMatGet{what}"](made, OUT) for what in ("Format", "IndexBase", "StridedBatch")])
    c.holds("has its values", c.cusparseConstSpMatGetValues(made, OUT) == a.values.address)
    if constant:
        return
    c.cusparseSpMatSetValues(made, other)
    c.holds("has the new values", c.cusparseSpMatGetValues(made, OUT) == other)
    for attribute in ("CUSPARSE_SPMAT_FILL_MODE", "CUSPARSE_SPMAT_DIAG_TYPE"):
        flag = np.array([9, 9], "i4")
        c.attempt.cusparseSpMatSetAttribute(
            made, attribute, np.int32(c.pick("flag", [0, 1, 1, 2])), c.pick("bytes", [4, 4, 4, 1])
        )
        c.cusparseSpMatGetAttribute(made, attribute, flag, 4)
        c.value(attribute, flag)
    c.attempt[f"cusparse{c.pick('pointers', ['Csr', 'Csc', 'Coo'])}SetPointers"](made, other, other, other)
    batches, stride = c.pick("batches", [2, 2, 1, 0]), c.pick("stride", [16, 16, 0, 1, -1])
    if c.pick("batched_as", ["Csr", "Coo"]) == "Csr":
        c.cusparseCsrSetStridedBatch(made, batches, c.pick("offset_stride", [0, 5]), stride)
    else:
        c.cusparseCooSetStridedBatch(made, batches, stride)
    c.value("batches", c.cusparseSpMatGetStridedBatch(made, OUT))


@family(cases=8)
def dense_descriptor(c):
    kind, constant = c.each("kind", ["DnVec", "DnMat"]), c.each("constant", [False, True])
    x = (
        Vector(c, "x", "R_32F", 3, constant=constant)
        if kind == "DnVec"
        else Dense(c, "x", "R_32F", (2, 3), constant=constant)
    )
    c.holds("has its values", c[f"cusparseConst{kind}GetValues"](x.descriptor, OUT) == x.values.address)
    if not constant:
        c[f"cusparse{kind}SetValues"](x.descriptor, other := c.scratch(64))
        c.holds("has the new values", c[f"cusparse{kind}GetValues"](x.descriptor, OUT) == other)


@family(cases=64)
def odd_descriptors(c):
    kind, space = c.each("kind", ["Csr", "Coo", "DnMat", "DnVec"]), c.scratch(1024)
    rows, columns = (c.pick(size, [2, 2, 2, 0, -1]) for size in ("rows", "columns"))
    data = None if c.chance("null", 0.25) else space
    if kind == "DnVec":
        c.cusparseDestroyDnVec(c.cusparseCreateDnVec(OUT, rows, data, "CUDA_R_32F"))
    elif kind == "DnMat":
        leading, order = c.pick("leading", [2, 2, 1, 0]), c.pick("order", [1, 1, 2, 2, 0])
        c.cusparseDestroyDnMat(c.cusparseCreateDnMat(OUT, rows, columns, leading, data, "CUDA_R_32F", order))
    else:
        types = [c.pick("index_type", [2, 2, 2, 3]) for _ in range(1 + (kind == "Csr"))]
        count, base = c.pick("count", [0, 2, 2, 5, -1]), c.pick("base", [0, 0, 1, 1, 2])
        made = c[f"cusparseCreate{kind}"](OUT, rows, columns, count, space, space, data, *types, base, "CUDA_R_32F")
        c.cusparseDestroySpMat(made)
