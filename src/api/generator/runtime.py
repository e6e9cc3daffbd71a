"""Generates the entries of Rewarp's own CUDA runtime from NVIDIA's headers.

An entry calls its body, which is a function of the same name and parameters in namespace rewarp::cudart. Without one it
calls its counterpart in the driver, since most functions differ from that only in the names of their types:
cudaEventQuery is cuEventQuery. counterparts.txt has the other names. An entry that has neither fails.
"""

from __future__ import annotations

import argparse
import re
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from description import parse_enums
from headers import Function, Parameter, parse_functions, preprocess, split_name, write_if_changed

FOLDER = Path(__file__).resolve().parents[1] / "cudart"
PREFIX = "cuda|__cuda"
# The driver has other layouts for these, so a function that takes one needs a body.
UNLIKE = re.compile(
    r"cuda(KernelNodeParams|GraphNodeParams|LaunchConfig_t|Memcpy3D\w*Parms|ResourceDesc|FuncAttribute$)"
)
# So it has for the memory and semaphores of other APIs, which it refuses anyway.
REFUSED = re.compile("External(Memory|Semaphore)")
OWN_WORDS = {"cudaSuccess": "no error", "cudaErrorMemoryAllocation": "out of memory"}


def patterns_in(path: Path) -> list[str]:
    return re.sub(r"#.*", "", path.read_text()).split()


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def type_of(parameter: Parameter) -> str:
    return re.sub(rf"\b{parameter.name}$", "", parameter.declaration).strip()


@dataclass
class Generator:
    driver: dict[str, Function]
    bodies: dict[str, str]  # The result of each.

    def __post_init__(self) -> None:
        words = patterns_in(FOLDER / "counterparts.txt")
        self.renamed = dict(zip(words[::2], words[1::2]))
        self.need_nothing = patterns_in(FOLDER / "without_driver.txt")
        self.need_driver = patterns_in(FOLDER / "without_context.txt")
        self.compared: set[tuple[str, str]] = set()

    def counterpart(self, function: Function) -> Function | None:
        if REFUSED.search(function.name):
            return None
        name = self.renamed.get(function.name, function.name.replace("cuda", "cu", 1))
        versions = (each for each in self.driver.values() if split_name(each.name)[0] == name)
        return self.driver.get(name) or next(versions, None)

    def argument(self, function: Function, own: Parameter, other: Parameter) -> tuple[str, str]:
        """Its type and its value, as the driver gets it."""
        if other.type == "CUfunction":
            return "CUfunction", f"functionOf({own.name})"
        if UNLIKE.search(own.type) or (own.type, other.type) == ("int", "CUcontext"):
            sys.exit(f"error: {function.name} needs a body, because the driver's {own.name} is different")
        if other.type == "unsignedlonglong":
            return type_of(other), own.name
        self.compared.add((type_of(own), type_of(other)))
        return type_of(own), own.name

    def work(self, function: Function) -> str:
        """The statements that give the entry's result."""
        call = f"rewarp::cudart::{function.name}({', '.join(each.name for each in function.parameters)})"
        if function.name in self.bodies:
            is_silent = self.bodies[function.name] == "void" and function.result != "void"
            return f"{call}; return cudaSuccess;" if is_silent else f"return {call};"
        other = self.counterpart(function)
        if other is None:
            return f'refuse("{function.name}");'
        if len(other.parameters) != len(function.parameters):
            sys.exit(f"error: {function.name} needs a body, because {other.name} has other parameters")
        pairs = [self.argument(function, *pair) for pair in zip(function.parameters, other.parameters)]
        types, values = (", ".join(pair[index] for pair in pairs) for index in (0, 1))
        return (
            f'static DriverFunction other{{"{other.name}"}};\n'
            f"  return finish(reinterpret_cast<CUresult(CUDAAPI*)({types})>(other.address())({values}));"
        )

    def entry(self, function: Function, name: str) -> str:
        """`name` is the function's own, or that of its variant for the thread's default stream."""
        is_refused = function.name not in self.bodies and self.counterpart(function) is None
        need = "Context"
        if is_refused or matches(function.name, self.need_nothing):
            need = "Nothing"
        elif matches(function.name, self.need_driver):
            need = "Driver"
        parameters = ", ".join(each.declaration for each in function.parameters)
        result = self.bodies.get(function.name)
        prototype = f"namespace rewarp::cudart {{ {result} {function.name}({parameters}); }}\n" if result else ""
        failure = {"cudaError_t": "return failure();", "void": "failure();"}.get(function.result)
        return (
            f"{prototype}REWARP_ENTRY({function.result}, {name})({parameters}) try {{\n"
            f"  const rewarp::cudart::Call call(Need::{need}, {str(name != function.name).lower()});\n"
            f"  {self.work(function)}\n}} catch (...) {{ {failure or 'failure(); return {};'} }}\n"
        )


def find_bodies(sources: list[Path], functions: dict[str, Function]) -> dict[str, str]:
    definition = re.compile(rf"^(\w[\w *]*?) ((?:{PREFIX})[A-Z]\w*)\(", re.MULTILINE)
    return {
        name: result for path in sources for result, name in definition.findall(path.read_text()) if name in functions
    }


def read_numbers(header: Path) -> dict[str, int]:
    """CUPTI's number for the newest version of each function."""
    rows = re.findall(r"CBID_(\w+)_v(\d+)\s*=\s*(\d+)", header.read_text())
    return {name: int(number) for name, _, number in sorted(rows, key=lambda row: int(row[1]))}


def describe(error: str) -> str:
    return OWN_WORDS.get(error) or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", error.removeprefix("cudaError")).lower()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", required=True)
    parser.add_argument("--include", type=Path, nargs="+", required=True)
    parser.add_argument("--sources", type=Path, nargs="+", required=True, help="they hold the bodies")
    parser.add_argument("--numbers", type=Path, help="cupti_runtime_cbid.h; without it, for 32-bit programs")
    parser.add_argument("--out", type=Path, required=True)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    headers = ["cuda_profiler_api.h", "api/cudart/" + ("registration.h" if options.numbers else "x86/legacy.h")]
    include = [*options.include, FOLDER.parents[1]]
    text = preprocess(options.compiler, include, headers, [])
    functions = parse_functions(text, PREFIX)
    driver = parse_functions(preprocess(options.compiler, include, ["cuda.h", "cudaProfiler.h"], []), "cu")
    generator = Generator(driver, find_bodies(options.sources, functions))

    if options.numbers:
        numbers = read_numbers(options.numbers)
        # Graphics and the like. An entry that fails reads no parameters.
        others = [name for name in numbers if re.match("cuda(D3D|GL|WGL|Graphics)", name) and name not in functions]
        functions |= {name: Function(name, "cudaError_t", ()) for name in others}
        variants = [name for name in numbers if split_name(name)[2]]
        entries = {name: functions.get(name.removesuffix(split_name(name)[2])) for name in [*functions, *variants]}
    else:
        numbers, served = {}, patterns_in(FOLDER / "x86/served.txt")
        entries = {name: function for name, function in functions.items() if matches(name, served)}
    names = [name for name in entries if entries[name]]

    lines = ["// Generated by src/api/generator/runtime.py.", *(f'#include "{header}"' for header in headers)]
    lines += ['#include "api/cudart/entries.h"']
    lines += [
        f"using rewarp::cudart::{name};" for name in "DriverFunction Need failure finish functionOf refuse".split()
    ]
    lines += [generator.entry(function, name) for name, function in entries.items() if function]
    lines += ["namespace rewarp::cudart {"]
    if options.numbers:
        lines += [f"static_assert(kAlike<{own}, {other}>);" for own, other in sorted(generator.compared)]
    lines += ["const Entry kEntries[] = {"]
    lines += [f'  {{{numbers.get(name, 0)}, "{name}", REWARP_ADDRESS({name})}},' for name in names]
    lines += ["};", "constexpr ErrorName kErrorNames[] = {"]
    errors = parse_enums(re.sub(r"enum\s+cudaError\s*(\{[^}]*\})", r"typedef enum \1 Errors", text))["Errors"]
    lines += [f'  {{{name}, "{name}", "{describe(name)}"}},' for name in errors.values()]
    lines += [
        "};",
        "std::span<const Entry> entries() { return kEntries; }",
        "std::span<const ErrorName> errorNames() { return kErrorNames; }",
        "}",
    ]
    write_if_changed(options.out, "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
