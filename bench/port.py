"""Times `rewarp port` on one file of 100,000 lines and on one of ten times that."""

import itertools
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# A project that loads PTX or launches from the device takes every pass that the porter has.
UNIT = b"".join(
    path.read_bytes() for path in sorted(ROOT.glob("tests/tools/port/cases/*.cu")) if path.stem != "encodings"
)
# Generated code has long functions, which show a rule that reads its function again at each statement.
STATEMENTS = b"""x = threadIdx.x;
if (n) { __syncthreads(); } else { __syncthreads(); }
while (*p != n) {}
child<<<1, 1>>>();
"""
SHAPES = {
    "test cases": (b"", UNIT, b""),
    "one function": (b"__global__ void child() {}\n__global__ void parent() {\n", STATEMENTS, b"}\n"),
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    rewarp = sys.argv[1] if len(sys.argv) > 1 else str(ROOT / "build/bin/rewarp")
    for (shape, (head, unit, tail)), lines in itertools.product(SHAPES.items(), (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "large.cu")
            source.write_bytes(head + unit * (lines // unit.count(b"\n") + 1) + tail)
            before = cpu_seconds()
            subprocess.run(
                [rewarp, "port", "--no-check", source, "-o", Path(folder, "out")], capture_output=True, check=True
            )
            print(f"{shape:14}{lines:>9,} lines: {cpu_seconds() - before:.2f} s of CPU time")


if __name__ == "__main__":
    main()
