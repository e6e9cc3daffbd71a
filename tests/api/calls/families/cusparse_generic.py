"""The operations of cuSPARSE's generic interface."""

import numpy as np
from oracle import OUT, decode, family

from ._cusparse import (
    FOUR_TYPES,
    Dense,
    Result,
    Scalars,
    Sparse,
    Vector,
    dominant,
    draw_operation,
    draw_size,
    dtype_of,
    edge_fraction,
    handle,
    overwrite,
    stored,
    values,
)

FORMATS = ["Csr", "Csc", "Coo"]
# The types of the sparse matrix, the dense operand, the result and the arithmetic.
MIXTURES = [(name,) * 4 for name in FOUR_TYPES] + [
    ("R_16F", "R_16F", "R_16F", "R_32F"),
    ("R_16F", "R_16F", "R_32F", "R_32F"),
    ("R_16BF", "R_16BF", "R_16BF", "R_32F"),
    ("R_8I", "R_8I", "R_32I", "R_32I"),
    ("R_8I", "R_8I", "R_32F", "R_32F"),
    ("C_16F", "C_16F", "C_16F", "C_32F"),
]
VECTOR_MIXTURES = [("R_32F", "R_64F", "R_64F", "R_64F"), ("R_32F", "C_32F", "C_32F", "C_32F")]


def run_product(c, function, arguments, changing):
    """Preprocessing is a hint: the values that count are those that `changing` has at the product itself."""
    buffer = c.scratch(c[f"cusparse{function}_bufferSize"](handle(c), *arguments, OUT))
    if c.chance("preprocess", 0.3):
        overwrite(c, changing, np.zeros_like(changing.initial))
        c[f"cusparse{function}_preprocess"](handle(c), *arguments, buffer)
        overwrite(c, changing, changing.initial)
    c[f"cusparse{function}"](handle(c), *arguments, buffer)


@family(cases=216)
def times_vector(c):
    form, (left, right, result, compute) = c.each("format", FORMATS), c.each("types", MIXTURES + VECTOR_MIXTURES)
    m, k, operation, edges = draw_size(c, "m"), draw_size(c, "k"), draw_operation(c, "op", left), edge_fraction(c)
    constant, scalars = c.chance("constant"), Scalars(c, compute)
    a = Sparse(c, "a", left, stored((m, k), operation), form, edges, constant, shuffled=c.chance("unsorted", 0.3))
    x, y = Vector(c, "x", right, k, edges, constant), Vector(c, "y", result, m, edges)
    kind = "COO" if form == "Coo" else "CSR"
    algorithm = "CUSPARSE_SPMV_" + c.pick("algorithm", ["ALG_DEFAULT", f"{kind}_ALG1", f"{kind}_ALG2"])
    operands = (scalars.alpha(), a.descriptor, x.descriptor, scalars.beta(), y.descriptor)
    run_product(c, "SpMV", (operation, *operands, f"CUDA_{compute}", algorithm), a.values)
    c.close("y", y.values, scale=8, any_nonfinite=compute.startswith("C"))


@family(cases=240)
def times_matrix(c):
    form, (left, right, result, compute) = c.each("format", FORMATS), c.each("types", MIXTURES)
    m, n, k, edges = draw_size(c, "m"), draw_size(c, "n"), draw_size(c, "k"), edge_fraction(c)
    op_a, op_b, scalars = draw_operation(c, "op_a", left), draw_operation(c, "op_b", left), Scalars(c, compute)
    batched = c.pick("batched", ["", "", "", "", "a", "b", "ab"] if form != "Csc" else [""])
    batches = 1 + bool(batched)
    a = Sparse(c, "a", left, stored((m, k), op_a), form, edges, batches=batches, shuffled=c.chance("unsorted", 0.3))
    # A stride of zero shares an operand among the batch.
    stride = a.pattern.count * ("a" in batched)
    if batched and form == "Csr":
        offset_stride = c.pick("offset_stride", [0, len(a.pattern.offsets)]) * ("a" in batched)
        c.cusparseCsrSetStridedBatch(a.descriptor, batches, offset_stride, stride)
    elif batched:
        c.cusparseCooSetStridedBatch(a.descriptor, batches, stride)
    b = Dense(c, "b", right, stored((k, n), op_b), edges, c.chance("constant"), batches, shared="b" not in batched)
    y = Dense(c, "y", result, (m, n), edges, batches=batches)
    kind = "COO" if form == "Coo" else "CSR"
    algorithm = "CUSPARSE_SPMM_" + c.pick("algorithm", ["ALG_DEFAULT", "ALG_DEFAULT", f"{kind}_ALG1", f"{kind}_ALG2"])
    operands = (scalars.alpha(), a.descriptor, b.descriptor, scalars.beta(), y.descriptor)
    run_product(c, "SpMM", (op_a, op_b, *operands, f"CUDA_{compute}", algorithm), a.values)
    c.close("y", y.values, scale=8, any_nonfinite=compute.startswith("C"))


@family(cases=120)
def sampled_product(c):
    operands, _, result, compute = c.each("types", MIXTURES[:6])
    m, n, k, edges = draw_size(c, "m"), draw_size(c, "n"), draw_size(c, "k"), edge_fraction(c)
    op_a, op_b, scalars = c.pick("op_a", [0, 1]), c.pick("op_b", [0, 1]), Scalars(c, compute)
    batched = c.pick("batched", ["", "", "", "", "a", "b", "ab"])
    a = Dense(c, "a", operands, stored((m, k), op_a), edges, batches=1 + bool(batched), shared="a" not in batched)
    b = Dense(c, "b", operands, stored((k, n), op_b), edges, batches=1 + bool(batched), shared="b" not in batched)
    y = Sparse(c, "y", result, (m, n), "Csr", edges, batches=1 + bool(batched), shuffled=c.chance("unsorted", 0.3))
    if batched:
        c.cusparseCsrSetStridedBatch(y.descriptor, 2, c.pick("offset_stride", [0, m + 1]), y.pattern.count)
    arguments = (op_a, op_b, scalars.alpha(), a.descriptor, b.descriptor, scalars.beta(), y.descriptor)
    run_product(c, "SDDMM", (*arguments, f"CUDA_{compute}", 0), a.values)
    c.close("y", y.values, scale=8, any_nonfinite=compute.startswith("C"))


def set_triangle(c, a, upper, unit):
    c.cusparseSpMatSetAttribute(a.descriptor, "CUSPARSE_SPMAT_FILL_MODE", np.int32(upper), 4)
    c.cusparseSpMatSetAttribute(a.descriptor, "CUSPARSE_SPMAT_DIAG_TYPE", np.int32(unit), 4)


def solve(c, function):
    """Something changes between the analysis and the solve, which shows when each argument is read."""
    name, form = c.each("type", FOUR_TYPES), c.each("format", ["Csr", "Coo"])
    change = c.each("change", ["none", "none", "triangle", "diagonal", "values", "pointer", "alpha", "b", "x", "op"])
    m, upper, unit, scalars = c.integer("m", 1, 5), c.chance("upper"), c.chance("unit", 0.3), Scalars(c, name)
    diagonal = c.pick("diagonal", ["full"] * 6 + ["missing", "zero"])
    a = Sparse(c, "a", name, (m, m), form, diagonal=diagonal != "missing", shuffled=c.chance("unsorted", 0.3))
    on_diagonal = a.pattern.major == a.pattern.minor

    def entries(label):
        drawn = dominant(values(c, label, name, a.pattern.count), on_diagonal)
        drawn[on_diagonal & (a.pattern.major == m // 2) & (diagonal == "zero")] = 0
        return drawn

    overwrite(c, a.values, entries("first"))
    set_triangle(c, a, upper, unit)
    operations, edges = [draw_operation(c, "op_a", name)], edge_fraction(c)
    if function == "SpSV":
        kind, b, x = "DnVec", Vector(c, "b", name, m, edges), Vector(c, "x", name, m, edges)
    else:
        operations.append(c.pick("op_b", [0, 1]))
        shape = (m, c.integer("n", 1, 3))
        kind, b, x = (
            "DnMat",
            Dense(c, "b", name, stored(shape, operations[1]), edges),
            Dense(c, "x", name, shape, edges),
        )
    if c.chance("in_place", 0.2) and not any(operations[1:]):
        x = b
    state, alpha, result = c[f"cusparse{function}_createDescr"](OUT), scalars.alpha(), x.values
    c.defer(c.attempt[f"cusparse{function}_destroyDescr"], state)
    rest = (a.descriptor, b.descriptor, x.descriptor, f"CUDA_{name}", 0, state)
    size = c[f"cusparse{function}_bufferSize"](handle(c), *operations, alpha, *rest, OUT)
    c[f"cusparse{function}_analysis"](handle(c), *operations, alpha, *rest, c.scratch(size))

    if change in ("triangle", "diagonal"):
        set_triangle(c, a, upper != (change == "triangle"), unit != (change == "diagonal"))
    elif change == "values":
        overwrite(c, a.values, entries("second"))
    elif change == "pointer":
        c.cusparseSpMatSetValues(a.descriptor, c.device(entries("second")))
    elif change == "alpha":
        alpha = scalars.alpha("later_alpha")
    elif change == "b":
        overwrite(c, b.values, values(c, "later_b", name, b.values.initial.size))
    elif change == "x":
        result = c.device(x.values.initial)
        c[f"cusparse{kind}SetValues"](x.descriptor, result)
    elif change == "op":
        operations[0] = int(not operations[0])
    c[f"cusparse{function}_solve"](handle(c), *operations, alpha, *rest)
    c.close("x", result, scale=8, any_nonfinite=True)


@family(cases=240)
def solve_vector(c):
    solve(c, "SpSV")


@family(cases=240)
def solve_matrix(c):
    solve(c, "SpSM")


@family(cases=8)
def solve_without_analysis(c):
    function = c.each("function", ["SpSV", "SpSM"])
    a, one = Sparse(c, "a", "R_32F", (2, 2), "Csr", diagonal=True), np.float32(1)
    b, x = (Vector(c, n, "R_32F", 2) if function == "SpSV" else Dense(c, n, "R_32F", (2, 1)) for n in "bx")
    state, operations = c[f"cusparse{function}_createDescr"](OUT), [0] * (1 + (function == "SpSM"))
    c.defer(c.attempt[f"cusparse{function}_destroyDescr"], state)
    c[f"cusparse{function}_solve"](
        handle(c), *operations, one, a.descriptor, b.descriptor, x.descriptor, "CUDA_R_32F", 0, state
    )


@family(cases=144)
def sparse_product(c):
    name = c.each("type", [*FOUR_TYPES, "R_16F", "R_16BF"])
    change = c.each("change", ["none", "none", "alpha", "values"])
    m, n, k, edges, scalars = (
        draw_size(c, "m"),
        draw_size(c, "n"),
        draw_size(c, "k"),
        edge_fraction(c),
        Scalars(c, name),
    )
    a = Sparse(c, "a", name, (m, k), "Csr", edges, index_type="i4")
    b = Sparse(c, "b", name, (k, n), "Csr", edges, index_type="i4", base=a.pattern.base)
    y, state = Result(c, name, (m, n), "Csr", a.pattern.base), c.cusparseSpGEMM_createDescr(OUT)
    c.defer(c.attempt.cusparseSpGEMM_destroyDescr, state)
    alpha, beta = scalars.alpha(), scalars.factor("beta", [0, 0, 0, 0, 2])
    rest = (a.descriptor, b.descriptor, beta, y.descriptor, f"CUDA_{name}", c.pick("algorithm", [0, 0, 3]), state)
    for step in (c.cusparseSpGEMM_workEstimation, c.cusparseSpGEMM_compute):
        size = np.zeros(1, "u8")
        step(handle(c), 0, 0, alpha, *rest, size, None)
        step(handle(c), 0, 0, alpha, *rest, size, c.scratch(size[0]))
    y.allocate(c)
    if change == "alpha":
        alpha = scalars.alpha("later_alpha")
    elif change == "values":
        overwrite(c, a.values, values(c, "later_a", name, a.pattern.count))
    c.cusparseSpGEMM_copy(handle(c), 0, 0, alpha, *rest)
    y.observe_indices(c)
    c.close("values", y.values, scale=8, any_nonfinite=name.startswith("C"))


MOVED_TYPES = [*FOUR_TYPES, "R_16F", "R_16BF", "R_8I", "C_16F"]


def any_bits(c, label, name, count):
    """Half of them are zeros, and many others are -0, subnormal, or NaNs of either kind."""
    size = dtype_of(name).itemsize
    data = c.values(label, "u1", (count, size), 0, 0, edges=0.7, edge_values=[0, 1, 0x7C, 0x7F, 0x80, 0xF0, 0xFF])
    data = data * c.values(f"{label}_kept", "u1", (count, 1), 0, 1)
    data[:, -1] |= 0x80 * (c.values(f"{label}_sign", "u1", count, 0, 4) == 0).astype("u1")
    return data.view(dtype_of(name)).reshape(count)


@family(cases=72)
def to_dense(c):
    form, name, shape = c.each("format", FORMATS), c.each("type", MOVED_TYPES), (draw_size(c, "m"), draw_size(c, "n"))
    a, b = Sparse(c, "a", name, shape, form, shuffled=c.chance("unsorted", 0.3)), Dense(c, "b", name, shape)
    overwrite(c, a.values, any_bits(c, "bits", name, a.pattern.count))
    size = c.cusparseSparseToDense_bufferSize(handle(c), a.descriptor, b.descriptor, 0, OUT)
    c.cusparseSparseToDense(handle(c), a.descriptor, b.descriptor, 0, c.scratch(size))
    c.same("b", b.values)


@family(cases=96)
def to_sparse(c):
    form, name, shape = c.each("format", FORMATS), c.each("type", MOVED_TYPES), (draw_size(c, "m"), draw_size(c, "n"))
    a, b = (
        Dense(c, "a", name, shape),
        Result(c, name, shape, form, c.pick("base", [0, 1]), c.pick("indices", ["i4", "i8"])),
    )
    bits = any_bits(c, "bits", name, a.values.initial.size)
    # NVIDIA's library drops the NaNs among halves, and reads bfloat16 as halves to find them.
    if not c.chance("nans"):
        bits[np.isnan(decode(bits.view("f2") if name == "R_16BF" else bits))] = 0
    overwrite(c, a.values, bits)
    arguments = (handle(c), a.descriptor, b.descriptor, 0)
    buffer = c.scratch(c.cusparseDenseToSparse_bufferSize(*arguments, OUT))
    c.cusparseDenseToSparse_analysis(*arguments, buffer)
    if b.major:
        c.same("offsets after the analysis", b.major)
    b.allocate(c)
    c.cusparseDenseToSparse_convert(*arguments, buffer)
    b.observe_indices(c)
    c.same("values", b.values)


@family(cases=48)
def transpose(c):
    name, m, n = c.each("type", MOVED_TYPES), draw_size(c, "m"), draw_size(c, "n")
    a = Sparse(c, "a", name, (m, n), "Csr", index_type="i4", shuffled=c.chance("unsorted", 0.3))
    count, moved = a.pattern.count, c.device(values(c, "moved", name, a.pattern.count))
    overwrite(c, a.values, any_bits(c, "bits", name, count))
    offsets, rows = c.device(np.full(n + 1, -1, "i4")), c.device(np.full(count, -1, "i4"))
    arrays = (a.values, a.major, a.minor, moved, offsets, rows)
    arguments = (handle(c), m, n, count, *arrays, f"CUDA_{name}", c.pick("numeric", [1, 1, 0]), a.pattern.base, 1)
    c.cusparseCsr2cscEx2(*arguments, c.scratch(c.cusparseCsr2cscEx2_bufferSize(*arguments, OUT)))
    for label, result in (("values", moved), ("offsets", offsets), ("rows", rows)):
        c.same(label, result)
