"""Writes a CUDA program that calls every device function of plain values which CUDA's headers declare."""

import re
import subprocess
from dataclasses import dataclass

import numpy as np

HEADERS = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n"
DECLARING = re.compile(
    r"/(cuda_fp16|cuda_bf16|device_functions|device_double_functions|math_functions|sm_\d+_intrinsics)\.h$"
)
DECLARATION = re.compile(r"\(\(device\)\)([^;{}]*?)(\w+)\s*\(([\w\s,]+)\)\s*(?:noexcept \(true\)|throw \(\))?\s*;")
DECORATION = re.compile(r"__attribute__\s*\(\(.*?\)\)|\b(const|static|extern|inline|__inline__)\b")
# These look at other threads, at memory or at time.
NOT_PLAIN = re.compile(
    r"sync|shfl|__any|__all|ballot|sleep|prof|pm\d|brkpt|cvta|assume|^__nv|expect|^__.*(isinf|isnan|finite|signbit)[fl]?$"
)

# The elements of each type, and how many it has.
TYPES = {
    **{name: ("i1", 1) for name in ("signed char", "char")},
    **{name: ("u1", 1) for name in ("unsigned char", "bool")},
    **{name: ("i2", 1) for name in ("short", "short int")},
    **{name: ("u2", 1) for name in ("unsigned short", "unsigned short int")},
    **{name: ("u4", 1) for name in ("unsigned", "unsigned int")},
    **{name: ("i8", 1) for name in ("long long", "long long int")},
    **{name: ("u8", 1) for name in ("unsigned long long", "unsigned long long int")},
    **{name: ("i8", 1) for name in ("long", "long int")},
    **{name: ("u8", 1) for name in ("unsigned long", "unsigned long int")},
    "int": ("i4", 1),
    "float": ("f4", 1),
    "float2": ("f4", 2),
    "double": ("f8", 1),
    "__half": ("f2", 1),
    "__half2": ("f2", 2),
    "__nv_bfloat16": ("bf", 1),
    "__nv_bfloat162": ("bf", 2),
}
SIXTEEN_BITS = ("__half", "__half2", "__nv_bfloat16", "__nv_bfloat162")
SAMPLES, MOST_OPERANDS = 1024, 4


@dataclass(frozen=True)
class Function:
    name: str
    result: str
    operands: tuple

    def __str__(self):
        return f"{self.name}({', '.join(self.operands)})"

    def call(self):
        values = [f"get<{kind}>(in, {list(TYPES).index(kind)}, {i})" for i, kind in enumerate(self.operands)]
        if self.name in ("jn", "jnf", "yn", "ynf"):
            values[0] += " & 7"  # They take as many steps as their order.
        if self.name.isidentifier():
            return f"{self.name}({', '.join(values)})"
        return f" {self.name} ".join(values) if len(values) == 2 else self.name + values[0]


def type_of(text):
    """Of a parameter, with or without its name."""
    words = DECORATION.sub("", text).split()
    return next((kind for kind in (" ".join(words), " ".join(words[:-1])) if kind in TYPES), None)


def declared(nvcc, folder):
    (folder / "headers.cu").write_text(HEADERS)
    text = subprocess.check_output([nvcc, "-arch=compute_86", "-E", folder / "headers.cu"], text=True)
    parts = re.split(r'^# \d+ "(.*)".*\n', text, flags=re.M)
    wanted = "".join(code for file, code in zip(parts[1::2], parts[2::2]) if DECLARING.search(file))
    found = set()
    for result, name, parameters in DECLARATION.findall(wanted):
        kinds = [type_of(DECORATION.sub("", result) + " _"), *map(type_of, parameters.split(","))]
        if all(kinds) and not NOT_PLAIN.search(name):
            found.add(Function(name, kinds[0], tuple(kinds[1:])))
    for kind in SIXTEEN_BITS:
        found |= {Function(symbol, kind, (kind, kind)) for symbol in "+-*/"} | {Function("-", kind, (kind,))}
        found |= {Function(symbol, "bool", (kind, kind)) for symbol in ("==", "!=", "<", "<=", ">", ">=")}
    return sorted(found, key=str)


def program(functions):
    """It takes a file of inputs, and writes one of results: eight bytes for each function and sample."""
    kernels = [functions[first : first + 64] for first in range(0, len(functions), 64)]
    text = f"""{HEADERS}
#include <cstdio>
#include <vector>
using Word = unsigned long long;
template <class T> __device__ T get(const Word* in, int kind, int operand) {{
  return *reinterpret_cast<const T*>(in + (kind * {MOST_OPERANDS} + operand) * {SAMPLES});
}}
template <class T> __device__ void put(Word* out, int function, T value) {{
  *reinterpret_cast<T*>(out + function * {SAMPLES}) = value;
}}
"""
    for number, kernel in enumerate(kernels):
        text += f"__global__ void part{number}(const Word* __restrict__ in, Word* out) {{\n"
        text += "  in += blockIdx.x * 256 + threadIdx.x, out += blockIdx.x * 256 + threadIdx.x;\n"
        text += (
            "".join(f"  put<{f.result}>(out, {64 * number + i}, {f.call()});\n" for i, f in enumerate(kernel)) + "}\n"
        )
    launches = "".join(f"  part{number}<<<{SAMPLES // 256}, 256>>>(in, out);\n" for number in range(len(kernels)))
    return f"""{text}
int main(int, char** files) {{
  std::vector<Word> inputs({len(TYPES) * MOST_OPERANDS * SAMPLES}), results({len(functions) * SAMPLES});
  if (fread(inputs.data(), 8, inputs.size(), fopen(files[1], "rb")) != inputs.size()) return 1;
  Word *in, *out;
  cudaMalloc(&in, 8 * inputs.size());
  cudaMalloc(&out, 8 * results.size());
  cudaMemcpy(in, inputs.data(), 8 * inputs.size(), cudaMemcpyHostToDevice);
{launches}  if (cudaMemcpy(results.data(), out, 8 * results.size(), cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
  return fwrite(results.data(), 8, results.size(), fopen(files[2], "wb")) != results.size();
}}
"""


def draw(element, operand, random):
    """Every pair of 24 edge values for the first two operands, and then random values of all sizes."""
    if element[0] in "iu":
        bits = 8 * int(element[1])
        edges = [0, 1, 2, 3, 7, 31, 32, 33, 255, 257, 2049, 2051, 0x7FFF, 0x8000, 65519, 65520, 0x7FFF8000, 0x80007FFF]
        edges += [0x1010001, 0x7F80FF01, 2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 2, 2**bits - 1]
        values = random.integers(0, 2**bits, SAMPLES, "u8") >> random.integers(
            0, bits, SAMPLES, "u8"
        ) * random.integers(0, 2, SAMPLES, "u8")
    else:
        edges = [
            0,
            -0.0,
            1,
            -1,
            0.5,
            1.5,
            -2.5,
            3,
            1 + 2**-8,
            1 + 2**-11,
            1 + 2**-11 + 2**-40,
            255.5,
            -129,
            65504,
            65520,
        ]
        edges += [2**-24, -(2**-25), 1e-39, 2**31, -(2**63), 3e38, np.inf, -np.inf, np.nan]
        values = random.normal(size=SAMPLES) * 2.0 ** random.integers(-12, 13, SAMPLES)
    place = np.arange(24 * 24)
    index = [place % 24, place // 24, random.integers(0, 24, len(place))][min(operand, 2)]
    values[: len(place)] = np.array(edges, values.dtype)[index]
    with np.errstate(over="ignore"):
        return (values.astype("f4").view("u4") >> 16).astype("u2") if element == "bf" else values.astype(element)


def inputs():
    """By type, operand and sample."""
    random = np.random.default_rng(1)
    words = np.zeros((len(TYPES), MOST_OPERANDS, SAMPLES), "u8")
    for kind, (element, count) in enumerate(TYPES.values()):
        for operand in range(MOST_OPERANDS):
            for position in range(count):
                values = draw(element, operand + 2 * position, random)
                words[kind, operand].view(values.dtype).reshape(SAMPLES, -1)[:, position] = values
    return words


def decode(words, kind):
    """One row of numbers for each sample."""
    element, count = TYPES[kind]
    values = words.view("u2" if element == "bf" else element).reshape(SAMPLES, -1)[:, :count]
    return (values.astype("u4") << 16).view("f4") if element == "bf" else values
