"""Describes a library's interface for the command line, which names traced values and looks for missing functions."""

from __future__ import annotations

import json
import re

from headers import Function


def parse_enums(text: str) -> dict[str, dict[int, str]]:
    """The first name of each value. Values that are written as expressions are left out."""
    enums = {}
    for body, name in re.findall(r"typedef\s+enum\s*\w*\s*\{([^{}]*)\}\s*(\w+)\s*;", text):
        names: dict[int, str] = {}
        value: int | None = -1
        for item in filter(str.strip, body.split(",")):
            label, _, written = map(str.strip, item.partition("="))
            if written:
                literal = re.fullmatch(r"(0x[0-9a-fA-F]+|-?[1-9]\d*|0)[uU]?", written)
                value = int(literal[1], 0) if literal else None
            elif value is not None:
                value += 1
            if value is not None:
                names.setdefault(value, label)
        enums[name] = names
    return enums


def description_text(text: str, functions: dict[str, Function], reasons: dict[str, str], prefix: str, code: str) -> str:
    used = {code} | {parameter.type.rstrip("*") for function in functions.values() for parameter in function.parameters}
    return json.dumps(
        {
            "prefixes": prefix.split("|"),
            "code": code,
            "unsupported": reasons,
            "parameters": {name: [[each.name, each.type] for each in f.parameters] for name, f in functions.items()},
            "enums": {name: values for name, values in parse_enums(text).items() if name in used},
        },
        separators=(",", ":"),
    )
