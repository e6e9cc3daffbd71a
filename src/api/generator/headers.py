"""Reads function declarations from a vendor's C headers."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# NVIDIA's interop headers include these, but nothing that we read depends on what they declare.
GRAPHICS_HEADERS = ("GL/gl.h", "EGL/egl.h", "EGL/eglext.h", "vdpau/vdpau.h")
TYPE_WORDS = {"void", "char", "short", "int", "long", "unsigned", "float", "double", "const"}
PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"


@dataclass(frozen=True)
class Parameter:
    declaration: str
    name: str

    @property
    def type(self) -> str:
        return re.sub(rf"\b{self.name}\b(?!.*\b{self.name}\b)|\s", "", self.declaration)


@dataclass(frozen=True)
class Function:
    name: str
    result: str
    parameters: tuple[Parameter, ...]

    @property
    def signature(self) -> tuple[str, ...]:
        return (self.result, *(parameter.type for parameter in self.parameters))


def preprocess(
    compiler: str, include: Sequence[Path], headers: Sequence[str], defines: Sequence[str], language: str = "c"
) -> str:
    """The text of `headers` as a compiler sees it, without directives or attributes."""
    with tempfile.TemporaryDirectory() as folder:
        for name in GRAPHICS_HEADERS:
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.touch()
        flags = [f"-I{path}" for path in (folder, *include)] + [f"-D{define}" for define in defines]
        source = "".join(f"#include <{header}>\n" for header in headers)
        command = [compiler, "-E", "-P", "-w", "-x", language, *flags, "-"]
        text = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
    return re.sub(rf"^\s*#.*$|__attribute__\s*{PARENTHESES}", "", text, flags=re.MULTILINE)


def parse_parameter(text: str, position: int) -> Parameter:
    text = " ".join(text.split())
    match = re.search(r"\(\s*\*\s*(\w+)\s*\)", text) or re.search(r"(?<=[\s*])(\w+)\s*(\[[^]]*\]\s*)*$", text)
    if match and match[1] not in TYPE_WORDS:
        return Parameter(text, match[1])
    return Parameter(f"{text} argument{position}", f"argument{position}")


def parse_parameters(text: str) -> tuple[Parameter, ...]:
    if text.strip() in ("", "void"):
        return ()
    pieces = re.findall(rf"(?:[^,()]|{PARENTHESES})+", text)
    return tuple(parse_parameter(piece, position) for position, piece in enumerate(pieces))


def parse_functions(text: str, prefix: str) -> dict[str, Function]:
    """Every function with external linkage whose name starts with `prefix`, a regular expression."""
    declaration = re.compile(rf"\s*(?:extern\s+)?([\w\s*]+?[\s*])((?:{prefix})[A-Z_]\w*)\s*({PARENTHESES})\s*")
    functions = {}
    for statement in re.split(r"[;{}]", text):
        match = declaration.fullmatch(statement) if "(" in statement else None
        if match and match[1].strip() and not {"typedef", "static", "return"} & set(match[1].split()):
            functions[match[2]] = Function(match[2], " ".join(match[1].split()), parse_parameters(match[3][1:-1]))
    return functions


def split_name(name: str) -> tuple[str, int, str]:
    """Splits cuMemcpyHtoD_v2_ptds into cuMemcpyHtoD, 2 and _ptds."""
    match = re.fullmatch(r"(\w+?)(?:_v(\d+))?(_ptsz|_ptds)?", name)
    assert match
    return match[1], int(match[2] or 1), match[3] or ""


def write_if_changed(path: Path, text: str) -> None:
    """Leaves an equal file alone, so that nothing is rebuilt."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
