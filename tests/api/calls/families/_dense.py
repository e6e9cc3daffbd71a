"""What the families of cuBLAS and cuSOLVER share.

These libraries name their parameters regularly, so a family states a problem once, as arguments by name, and each
function takes those that its prototype asks for. Names are in lower case.
"""

import functools
import re

import numpy as np
from oracle import DATA_TYPES, OUT, decode, encode
from oracle.interface import interface
from oracle.numbers import is_complex, part_type

LETTERS = {"S": "R_32F", "D": "R_64F", "C": "C_32F", "Z": "C_64F", "H": "R_16F"}
EDGES = [np.nan, np.inf, -np.inf, -0.0]
PADDING = 77
# By the name of a parameter, a value that it may not have.
BAD_VALUES = {
    "[mnk]|k[lu]|nrhs|batch(count|size)": -1,
    "ld[a-z]+": 0,
    "trans[ab]?|uplo|side|diag|mode|jobz": 9,
}
# The type of A and B, of C, the compute type, and that of the factors.
MIXED = [
    ("R_16F", "R_16F", "16F", "R_16F"),
    ("R_16F", "R_16F", "32F", "R_32F"),
    ("R_16F", "R_32F", "32F", "R_32F"),
    ("R_16BF", "R_16BF", "32F", "R_32F"),
    ("R_16BF", "R_32F", "32F_PEDANTIC", "R_32F"),
    ("R_8I", "R_32I", "32I", "R_32I"),
    ("R_8I", "R_32F", "32F", "R_32F"),
    ("R_32F", "R_32F", "32F_FAST_TF32", "R_32F"),
    ("R_32F", "R_32F", "32F_FAST_16F", "R_32F"),
    ("R_32F", "R_32F", "32F_FAST_16BF", "R_32F"),
    ("R_64F", "R_64F", "64F", "R_64F"),
    ("C_32F", "C_32F", "32F", "C_32F"),
    ("C_64F", "C_64F", "64F_PEDANTIC", "C_64F"),
]


def dtype_of(type_name):
    return DATA_TYPES[f"CUDA_{type_name}"]


def real_of(type_name):
    return type_name.replace("C_", "R_")


@functools.cache
def functions(pattern):
    return sorted(name for name in interface().functions if re.fullmatch(pattern + "(_64)?", name))


def parameters(function):
    return [parameter.name.lower().removeprefix("d_") for parameter in interface().functions[function].parameters]


def triangle(n, is_lower, unit=False):
    """Where a triangle is stored."""
    mask = np.tri(n, k=-1 if unit else 0, dtype=bool)
    return mask if is_lower else mask.T


class Problem(dict):
    """One call's arguments. The function is the next of those that match `pattern`, after the library's prefix."""

    prefix = "cublas"
    create = "cublasCreate_v2"

    def __init__(self, c, pattern, edges=True):
        self.c = c
        self.function = c.each("function", functions(f"{self.prefix}(?:{pattern})"))
        self.name = self.function.removeprefix(self.prefix)
        letter = self.name[1].upper() if re.match("I[sdcz]|Sc[an][sr]|Dz", self.name) else self.name[0]
        self.type = LETTERS.get(letter, "R_32F")
        self.edges = c.pick("edges", [0, 0, 0, 0.06]) if edges else 0
        self.is_large = c.chance("large", 0.06)
        self.on_device = False
        self.batches = c.pick("batches", [1, 2, 3]) if "Batched" in self.name else 1
        self.update(handle=c.shared(self.create), batchcount=self.batches, batchsize=self.batches)
        self.buffers, self.shapes = {}, {}

    def has(self, pattern):
        return bool(re.search(pattern, self.name))

    def size(self, name, least=0):
        options = [9, 17, 33, 40] if self.is_large else [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 7]
        self[name] = max(least, self.c.pick(name, options))
        return self[name]

    def choose(self, name, options):
        self[name] = self.c.pick(name, options)
        return self[name]

    def choose_pointer_mode(self):
        self.on_device = self.c.chance("on_device", 0.3)
        if self.on_device:
            self.c.cublasSetPointerMode_v2(self["handle"], "CUBLAS_POINTER_MODE_DEVICE")
            self.c.defer(self.c.quiet.cublasSetPointerMode_v2, self["handle"], "CUBLAS_POINTER_MODE_HOST")

    def numbers(self, name, shape, type_name=None):
        dtype = dtype_of(type_name or self.type)
        edges = 0 if dtype.kind in "iu" else self.edges
        return decode(self.c.values(name, dtype, shape, edges=edges, edge_values=EDGES))

    def scalars(self, name, values, type_name=None):
        """An array that follows the pointer mode."""
        array = encode(np.atleast_1d(values), dtype_of(type_name or self.type))
        self[name] = self.buffers[name] = self.c.device(array) if self.on_device else array
        self[f"{name}type"] = f"CUDA_{type_name or self.type}"

    def factor(self, name, type_name=None):
        dtype = dtype_of(type_name or self.type)
        value = self.c.pick(name, [0, 1, 1, -1, 0.5, 1.5, -2])
        if is_complex(dtype) and value and self.c.chance(f"complex_{name}"):
            value += 0.5j
        self.scalars(name, round(2 * value) if dtype.kind == "i" else value, type_name)
        return value

    def operand(self, name, values, type_name=None, leading=None, align=1):
        """Puts a batch of matrices, indexed by batch, row and column, on the device with padding around them."""
        type_name = type_name or self.type
        batches, rows, columns = values.shape
        if leading is None:
            leading = -(-max(rows + self.c.pick(f"pad_{name}", [0, 0, 1, 3]), 1) // align) * align
        gap = align * self.c.pick(f"gap_{name}", [0, 2]) if self.has("Strided") else 0
        stride = leading * columns + gap
        memory = np.full((batches, stride), PADDING, values.dtype)
        memory[:, : leading * columns].reshape(batches, columns, leading)[:, :, :rows] = values.transpose(0, 2, 1)
        buffer = self.buffers[name] = self.c.device(encode(memory, dtype_of(type_name)))
        self.shapes[name] = (rows, columns, leading)
        addresses = self.c.device(np.array([buffer + b * stride for b in range(batches)], "u8"))
        by_address = self.prefix == "cublas" or self.has("potr")
        first = addresses if by_address and self.has("(?<!Strided)Batched") else buffer
        self.update({name: first, f"{name}p": first, f"{name}array": addresses})
        self.update({f"ld{name}": leading, f"stride{name}": stride})
        self[f"{name}type"] = self[f"datatype{name}"] = f"CUDA_{type_name}"
        return values

    def matrix(self, name, rows, columns, type_name=None, unread=False, **layout):
        """With `unread` it is full of NaNs, as a matrix may be whose factor is zero."""
        values = self.numbers(name, (self.batches, rows, columns), type_name)
        if unread and "I" not in (type_name or self.type) and self.c.chance(f"nan_{name}"):
            values[...] = np.nan
        return self.operand(name, values, type_name, **layout)

    def vector(self, name, length, type_name=None, steps=(1, 1, 2, -1, -3), unread=False):
        span = length * max(abs(self.choose(f"inc{name}", steps)), 1)
        return self.matrix(name, span, 1, type_name, unread, leading=max(span, 1))

    def square(self, name, n, solvable=False):
        """Values of which only a triangle is valid, as `uplo` and `diag` say."""
        values = self.numbers(name, (self.batches, n, n))
        if solvable:
            values /= 8
            values[:, range(n), range(n)] += 2
        values[:, ~triangle(n, self["uplo"] == 0, self.get("diag") == 1)] = np.nan
        return values

    def integers(self, name, shape, dtype="i4"):
        self[name] = self.buffers[name] = self.c.device(np.full(shape, -PADDING, dtype))

    def result(self, name):
        """What an operand now holds, indexed as it was given."""
        rows, columns, leading = self.shapes[name]
        memory = decode(self.c.read(self.buffers[name]))[:, : leading * columns]
        return memory.reshape(len(memory), columns, leading)[:, :, :rows].transpose(0, 2, 1)

    def padding(self, name):
        rows, columns, leading = self.shapes[name]
        memory = decode(self.c.read(self.buffers[name]))
        memory[:, : leading * columns].reshape(len(memory), columns, leading)[:, :, :rows] = PADDING
        self.c.holds(f"{name}_padding", (memory == PADDING).all())

    def spoil(self):
        """Sometimes makes one argument invalid."""
        names = parameters(self.function)
        bad = {name: value for name in names for kind, value in BAD_VALUES.items() if re.fullmatch(kind, name)}
        if bad and self.c.chance("spoil", 0.07):
            name = self.c.pick("spoilt", bad)
            self[name] = bad[name]
            return True
        return False

    def call(self, function=None):
        function = function or self.function
        return self.c[function](*(self[name] for name in parameters(function)))

    def run(self):
        """Makes the call. False if it had an invalid argument, so that only its status matters."""
        is_spoilt = self.spoil()
        self.call()
        return not is_spoilt

    def check(self, *names, exactly=False, **options):
        """Makes the call, and observes these operands."""
        if self.run():
            self.observe(*names, exactly=exactly, **options)

    def observe(self, *names, exactly=False, **options):
        for name in names:
            if exactly:
                self.c.same(name, self.buffers[name])
            else:
                options = {"scale": 8, "any_nonfinite": self.type.startswith("C"), **options}
                self.c.close(name, self.buffers[name], **options)

    def is_near(self, label, left, right):
        """Observes an identity between matrices."""
        tolerance = 1e-10 if part_type(dtype_of(self.type)) == "f8" else 5e-4
        self.c.holds(label, np.allclose(left, right, rtol=tolerance, atol=tolerance))


class Solver(Problem):
    """A call of cuSOLVER, after the query for its workspace."""

    prefix = "cusolverDn"
    create = "cusolverDnCreate"

    def __init__(self, c, pattern):
        super().__init__(c, pattern, edges=False)
        if self.name[0] == "X":
            self.type = LETTERS[c.pick("type", "SDCZ")]
        self.index_type = "i8" if self.name[0] == "X" else "i4"
        self.update(params=None, computetype=f"CUDA_{self.type}")
        if self.name[0] == "X" and c.chance("with_params"):
            self["params"] = c.cusolverDnCreateParams(OUT)
            c.defer(c.attempt.cusolverDnDestroyParams, self["params"])
        self.integers("info", self.batches)
        self.update(devinfo=self["info"], infoarray=self["info"])

    def call(self, function=None):
        function = function or self.function
        if f"{function}_bufferSize" in interface().functions:
            sizes = ("lwork", "workspaceinbytesondevice", "workspaceinbytesonhost")
            names = parameters(f"{function}_bufferSize")
            query = [OUT if name in sizes else self[name] for name in names]
            answer = self.c[f"{function}_bufferSize"](*query)
            on_device, on_host = answer if isinstance(answer, tuple) else (16 * answer, 0)
            work = self.c.scratch(on_device)
            self.update(lwork=answer, work=work, workspace=work, bufferondevice=work, rwork=self.c.scratch(4096))
            self.update(workspaceinbytesondevice=on_device, workspaceinbytesonhost=on_host)
            self["bufferonhost"] = np.zeros(on_host + 1, "u1")
        return super().call(function)
