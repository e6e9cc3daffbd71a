"""Writes docs/reference/driver-coverage.md, by tracing the tests that are labelled driver_api in a finished build."""

from __future__ import annotations

import argparse
import json
import lzma
import os
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTED, UNTESTED = "implemented and tested", "implemented, not tested"
HEAD = """# Driver coverage

Written by `python3 scripts/api_coverage.py` after `make test`. *Tested* means that a test on the CPU called the
function, or a per-thread or older variant that runs the same code. The last column counts what CUDA 13.0's runtime
asks for when it starts; its first look-up, of an empty name, is left out. All devices share these functions, within the
[limits](driver.md#limits). A function that is not implemented returns
`CUDA_ERROR_NOT_SUPPORTED` and says so once on stderr. [Call coverage](call-coverage.md) says which of the
tests are held to recorded answers.

| State, or why there is no implementation | Exports | Look-ups |
|---|---|---|"""


@dataclass(frozen=True)
class Variant:
    name: str
    version: int
    per_thread: bool
    export: str


def traced_calls(build: Path) -> set[str]:
    ctest = ["ctest", "--test-dir", str(build), "--no-tests=error"]
    listing = json.loads(subprocess.check_output([*ctest, "-L", "driver_api", "--show-only=json-v1"]))
    calls = set()
    # One folder for each test, because `rewarp run` starts a trace afresh.
    for test in listing["tests"]:
        with tempfile.TemporaryDirectory() as folder:
            # The stress test would add half a million lines and no function.
            environment = os.environ | {"REWARP_TRACE": folder, "GTEST_FILTER": "-*SixteenThreads*"}
            subprocess.run([*ctest, "-R", f"^{test['name']}$"], env=environment, check=True)
            calls.update(re.findall(r'"call":"(\w+)"', Path(folder, "calls.jsonl").read_text()))
    return calls


def replayed_calls() -> set[str]:
    """Those that the oracle for calls makes: its answers are labelled with their names."""
    answers = (ROOT / "tests/api/calls/answers").glob("driver_*/*.xz")
    return {name for path in answers for name in re.findall(r'"(cu\w+)', lzma.decompress(path.read_bytes()).decode())}


def read_states(generated: Path, called: set[str]) -> dict[str, str]:
    """TESTED, UNTESTED or the reason for a stub, by export."""
    glue = "".join(path.read_text() for path in generated.glob("*.exports"))
    bodies = dict(re.findall(r'kEntry\{"(\w+)".*?\(\s*kEntry, rewarp::api::(\w+)', glue, flags=re.DOTALL))
    reached = {bodies[export] for export in called if export in bodies}
    reasons: dict[str, str | None] = json.loads((generated / "exports.json").read_text())
    return {export: reason or (TESTED if bodies[export] in reached else UNTESTED) for export, reason in reasons.items()}


def exports_looked_up(generated: Path) -> list[str]:
    """What cuGetProcAddress gives for each look-up of the runtime."""
    rows = re.findall(r'\{"(\w+)", (\d+), (true|false), (\w+)', (generated / "tables.cpp").read_text())
    variants = [Variant(name, int(version), flag == "true", export) for name, version, flag, export in rows]
    exports = []
    for line in (ROOT / "tests/api/cuda/lookups.txt").read_text().splitlines()[1:]:
        name, version, flags = line.split()
        fitting = [
            v for v in variants if v.name == name and v.version <= int(version) and (flags == "2" or not v.per_thread)
        ]
        exports.append(max(fitting, key=lambda v: (v.per_thread, v.version)).export)
    return exports


def page_text(states: dict[str, str], looked_up: list[str]) -> str:
    counts = Counter(states.values())
    look_ups = Counter(states[export] for export in looked_up)
    order = [TESTED, UNTESTED, *sorted(counts.keys() - {TESTED, UNTESTED})]
    names = defaultdict(set)
    for export, state in states.items():
        names[state].add(re.sub("_pt(sz|ds)$", "", export))
    lines = [
        HEAD,
        *(f"| {state} | {counts[state]} | {look_ups[state]} |" for state in order),
        f"| all | {len(states)} | {len(looked_up)} |",
    ]
    for state in order[1:] + order[:1]:
        if names[state]:
            lines += [
                "",
                f"## {state[0].upper()}{state[1:]}",
                "",
                ", ".join(f"`{name}`" for name in sorted(names[state])),
            ]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    build = parser.parse_args().build
    generated = build / "src/api/cuda/generated"
    text = page_text(read_states(generated, traced_calls(build) | replayed_calls()), exports_looked_up(generated))
    (ROOT / "docs/reference/driver-coverage.md").write_text(text)


if __name__ == "__main__":
    main()
