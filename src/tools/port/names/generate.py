#!/usr/bin/env python3
"""Derives table.txt, the HIP name for each CUDA name, from the two vendors' headers and exceptions.txt.

Two names match if they are the same kind of thing and spell the same words after the vendor's prefix. The prototypes of
matching functions are then compared, so that the table also says where a call needs a cast or cannot be ported.
"""

import argparse
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Library:
    name: str
    cuda_headers: str
    hip_headers: str
    prefixes: str  # A regular expression for how its CUDA names start.
    cuda_word: str = ""  # The word after the vendor's prefix, where the vendors disagree.
    hip_word: str = ""


HIP = "hip/*.h hip/amd_detail/amd_*.h hip/amd_detail/tex*.h hip/amd_detail/host_defines.h __clang_hip_math.h"
LIBRARIES = [
    Library(
        "runtime",
        "cuda_runtime*.h driver_*.h library_types.h texture_*types.h surface_types.h channel_descriptor.h "
        "cuda_gl_interop.h cuda_egl_interop.h cuda_profiler_api.h cuda_device_runtime_api.h device_types.h",
        HIP,
        r"cuda[A-Z]|make_cuda|CUDA_[RC]_",
    ),
    Library("driver", "cuda.h cudaGL.h cudaEGL.h cudaProfiler.h", HIP, r"cu[A-Z]|CU[a-z_]|CUDA_|cuuint"),
    Library("complex", "cuComplex.h", HIP, r"cu[A-Z]|make_cu"),
    Library("constants", "math_constants.h", HIP, r"CUDART_"),
    Library(
        "half", "cuda_fp16.h cuda_bf16.h cuda_fp8.h", HIP, r"_*nv_[bf]|__NV_[A-Z0-9]+|CUDART_|__(?!local)[hlfdsiub]"
    ),
    Library(
        "device",
        "crt/device_functions.h crt/device_double_functions.h crt/sm_*_rt.h sm_*.h device_atomic_functions.h",
        HIP,
        r"__(?!nv_|cuda|declspec|type$|\w+Atomic)[a-z]|atomic[A-Z]",
    ),
    Library("nvrtc", "nvrtc.h", "hip/hiprtc.h", r"nvrtc|NVRTC_"),
    Library("cublas", "cublas_api.h cublas_v2.h cublasXt.h", "hipblas/*.h hipblas-common/*.h", r"cublas|CUBLAS_"),
    Library("cublasLt", "cublasLt.h", "hipblaslt/*.h", r"cublasLt|CUBLASLT_"),
    # The support header has what is ported of cuDNN, since MIOpen's functions differ.
    Library("cudnn", "cudnn*.h", "", r"cudnn|CUDNN_", "dnn", ""),
    Library("cufft", "cufft.h cufftXt.h cudalibxt.h", "hipfft/*.h", r"cufft|CUFFT_|cudaLibXt|cudaXt"),
    Library("curand", "curand*.h", "hiprand/*.h", r"curand|CURAND_"),
    Library("cusparse", "cusparse.h", "hipsparse/*.h", r"cusparse|CUSPARSE_"),
    Library("cusolver", "cusolver*.h", "hipsolver/*.h hipsolver/internal/*.h", r"cusolver|CUSOLVER_"),
    Library("nccl", "nccl.h", "rccl/rccl.h", r"nccl|NCCL_"),
    Library("cub", "cccl/cub/util_*.cuh", "hipcub/*.hpp hipcub/backend/rocprim/*.hpp", r"CUB_|CubDebug"),
]

SYNONYMS = {"dev": "device", "attr": "attribute", "func": "function", "mem": "memory", "prop": "properties"}
SYNONYMS |= {"maximum": "max", "alloc": "allocation", "option": ""}
IDENTIFIER = r"[A-Za-z_]\w*"
TEXTURE_TYPE = re.compile(
    r"cuda(Mipmapped)?Array|CU(mipmappedA|a)rray|(cudaTexture|cudaSurface|CUtex|CUsurf)Object|Reference|CUtexref"
)
NOT_A_TYPE = re.compile(r"\b(const|struct|enum|union|volatile|__restrict__)\b")


@dataclass
class Declarations:
    kinds: dict[str, str] = field(default_factory=dict)  # "function", "type" or "constant"
    prototypes: dict[str, list[list[str]]] = field(default_factory=lambda: defaultdict(list))


def parameters_of(text: str) -> list[str]:
    """The type of each parameter, with "=" appended where it has a default."""
    types = []
    for part in re.sub(r"<[^<>]*>", "", text).split(","):
        declaration, default, _ = part.partition("=")
        stars = declaration.count("*") + declaration.count("[")
        words = re.findall(IDENTIFIER, NOT_A_TYPE.sub("", re.sub(r"\[.*\]", "", declaration)))
        if words and (words != ["void"] or stars):
            constant = "const " if re.match(r"\s*const\b|[^*]*\bconst\s*\*", declaration) and stars else ""
            types.append(constant + " ".join(words[:-1] or words) + "*" * stars + default)
    return types


def scan(text: str, into: Declarations) -> None:
    text = re.sub(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', " ", text.replace("\\\n", ""), flags=re.DOTALL)
    macros = re.findall(rf"^\s*#\s*define\s+({IDENTIFIER})(\(?)(.*)", text, flags=re.MULTILINE)
    text = re.sub(r"^\s*#.*", "", text, flags=re.MULTILINE)
    text = re.sub(r"\b(__dv|__dparm)\([^()]*\)", "=0", text)
    text = re.sub(
        r"\b(__align__|alignas|__attribute__|\w*DEPRECATED\w*|__CUDA_ALIGN__)\b(\((\([^()]*\)|[^()])*\))?", "", text
    )
    for body in re.findall(r"\benum\b[^;{}()]*\{([^{}]*)\}", text):
        for name in re.findall(rf"(?:^|,)\s*({IDENTIFIER})", body):
            into.kinds.setdefault(name, "constant")
    for pattern in (
        rf"\b(?:struct|enum|union|class|using)\s+(?:__device_builtin__\s+)?({IDENTIFIER})",
        rf"\btypedef\b[^;(){{}}]*?({IDENTIFIER})\s*(?:\[\w*\])?;",
        rf"\btypedef\b[^;(){{}}]*\([\w\s]*\*\s*({IDENTIFIER})\s*\)",
        rf"\}}\s*\*?\s*({IDENTIFIER})\s*[;,]",
    ):
        for name in re.findall(pattern, text):
            into.kinds.setdefault(name, "type")
    for before, name, parameters in re.findall(rf"(\w+|[*&>])\s*\b({IDENTIFIER})\s*\(([^()]*)\)\s*(?=[;{{\w])", text):
        if before not in ("return", "else") and into.kinds.setdefault(name, "function") == "function":
            into.prototypes[name].append(parameters_of(parameters))
    for name, parenthesis, body in macros:
        alias = re.fullmatch(rf"\s*(?:\w+\()?({IDENTIFIER})\)?\s*", body)
        if alias and alias[1] in into.kinds and not parenthesis:
            into.kinds.setdefault(name, into.kinds[alias[1]])
            into.prototypes[name] += into.prototypes[alias[1]]
        elif not name.endswith(("_H", "_H_", "__")):
            into.kinds.setdefault(name, "function" if parenthesis else "constant")


def declarations_in(folders: list[Path], patterns: str) -> Declarations:
    found = Declarations()
    paths = [path for folder in folders for pattern in patterns.split() for path in sorted(folder.glob(pattern))]
    if not paths:
        sys.exit(f"none of {patterns} is in {', '.join(map(str, folders))}")
    for path in paths:
        scan(path.read_text(errors="replace"), found)
    # These four look like error codes, but belong to a nameless enumeration with other values.
    for name in ("SUCCESS", "ERROR_INVALID_VALUE", "ERROR_NOT_INITIALIZED", "ERROR_LAUNCH_OUT_OF_RESOURCES"):
        found.kinds.pop("HIP_" + name, None)
    return found


def words_of(name: str) -> str:
    bare = re.sub(r"(?i)^_*(?:make_)?(?:cudart_|cuda|cu|nv|hip_?drv|hip)|(_t|_enum|_st|_v\d)+$", "", name)
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", bare)
    return ("make" if name.startswith("make_") else "") + "".join(SYNONYMS.get(w.lower(), w.lower()) for w in words)


def respelled(name: str) -> str:
    """The name with only its prefix exchanged."""
    for cuda, hip in (
        ("CUDART", "HIP"),
        ("CUB_", "HIPCUB_"),
        ("Cub", "Hipcub"),
        ("cuda", "hip"),
        ("CUDA", "HIP"),
        ("cu", "hip"),
        ("CU", "HIP"),
        ("nv", "hip"),
        ("NV", "HIP"),
    ):
        if re.match(rf"_*(make_)?{cuda}", name):
            return name.replace(cuda, hip, 1)
    return name


def match(library: Library, name: str, kind: str, hip: Declarations, by_words: dict[str, list[str]]) -> str | None:
    exact = [respelled(name), re.sub(r"_v2(?=$|_64)", "", respelled(name))]
    if library.name == "driver":
        exact.insert(0, "hipDrv" + name[2:])
        exact.insert(1, "hipModule" + name[2:])
    for candidate in exact:
        if candidate in hip.kinds:
            return candidate
    # In the maths libraries, a letter's case or an underscore can tell two routines apart.
    if kind == "function" and library.name not in ("runtime", "driver"):
        return None
    words = words_of(name)
    if library.cuda_word:
        words = library.hip_word + words.removeprefix(library.cuda_word)
    candidates = [other for other in by_words.get(words, []) if hip.kinds[other] == kind]
    # HIP spells the driver's flavour of a structure or an enumeration in capitals.
    candidates.sort(
        key=lambda other: (
            other.startswith("HIP") != (library.name == "driver"),
            other.endswith(("_st", "_enum")),
            other.endswith("_t") == name.endswith("_st"),
            other,
        )
    )
    return candidates[0] if candidates else None


def compare(name: str, cuda: list[list[str]], hip: list[list[str]]) -> list[str]:
    """The remarks that the table makes on calls of a function."""

    def counts(prototypes: list[list[str]]) -> set[int]:
        return {n for p in prototypes for n in range(sum(not t.endswith("=") for t in p), len(p) + 1)}

    if not cuda or not hip:
        return []
    if not counts(cuda) & counts(hip):
        return ["differs"]
    remarks = [] if counts(cuda) <= counts(hip) else [f"arguments={min(counts(hip))}-{max(counts(hip))}"]
    pairs = [(ours, theirs) for ours in cuda for theirs in hip if len(ours) == len(theirs)]
    for index, (ours, theirs) in enumerate(zip(*pairs[0], strict=True) if pairs else []):
        ours, theirs = ours.rstrip("="), theirs.rstrip("=")
        base, hip_base = (t.removeprefix("const ").rstrip("*") for t in (ours, theirs))
        drops_const = ours.startswith("const ") and not theirs.startswith("const ") and theirs.endswith("*")
        takes_kernel = theirs == "const void*" and name.startswith(("cudaFunc", "cudaGetFunc"))
        if base == "CUdeviceptr" or takes_kernel or hip_base == "hipblasHalf" or (drops_const and len(hip) == 1):
            remarks.append(f"cast{index}={theirs.replace(' ', '.')}")
        elif ours.endswith("*") != theirs.endswith("*") and "_t" not in ours + theirs and len(pairs) == 1:
            return ["differs"]
    return remarks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", type=Path, action="append", required=True, help="an include folder, newest first")
    parser.add_argument(
        "--hip", type=Path, action="append", required=True, help="an include folder of ROCm's or clang's"
    )
    options = parser.parse_args()

    lines = [line.split() for line in (HERE / "exceptions.txt").read_text().splitlines()]
    exceptions = {words[0]: words[1:] for words in lines if words and not words[0].startswith("#")}
    names: dict[str, str] = {}
    table = ["# Written by generate.py from the vendors' headers and exceptions.txt. names.h explains the rows."]
    for library in LIBRARIES:
        cuda = declarations_in(options.cuda, library.cuda_headers)
        hip = declarations_in(options.hip, library.hip_headers)
        by_words: dict[str, list[str]] = defaultdict(list)
        for name in hip.kinds:
            if re.match(r"(?i)_*(make_)?hip", name):
                by_words[words_of(name)].append(name)
        own = sorted(name for name in cuda.kinds if re.match(library.prefixes, name) and name not in names)
        for name in own:
            if name not in exceptions and name.removesuffix("_v2") in exceptions:
                exceptions[name] = exceptions[name.removesuffix("_v2")]
            derived = match(library, name, cuda.kinds[name], hip, by_words) or "-"
            names[name] = exceptions.get(name, [derived])[0]
        table.append(f"[{library.name}]")
        for name in own:
            remarks = exceptions.get(name, [""])[1:]
            if not remarks and library.name not in ("half", "device"):
                remarks = compare(name, cuda.prototypes[name], hip.prototypes[names[name]])
            if any(TEXTURE_TYPE.search(" ".join(prototype)) for prototype in cuda.prototypes[name]):
                remarks = [*remarks, "texture"]
            if names[name] != name or remarks:
                table.append(" ".join([name, names[name], *(remark for remark in remarks if remark != "as-is")]))
    table.append("[runtime]")
    table += [" ".join([name, *rest]) for name, rest in exceptions.items() if name not in names]
    (HERE / "table.txt").write_text("\n".join(table) + "\n")


if __name__ == "__main__":
    main()
