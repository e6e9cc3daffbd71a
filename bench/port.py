"""Times `rewarp port` on one file of 100,000 lines and on one of ten times that, made from the porter's test cases."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# A project that loads PTX or launches from the device takes every pass that the porter has.
UNIT = b"".join(path.read_bytes() for path in sorted(ROOT.glob("tests/port/cases/*.cu")) if path.stem != "encodings")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    rewarp = sys.argv[1] if len(sys.argv) > 1 else str(ROOT / "build/bin/rewarp")
    for lines in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "large.cu")
            source.write_bytes(UNIT * (lines // UNIT.count(b"\n") + 1))
            before = cpu_seconds()
            subprocess.run([rewarp, "port", source, "-o", Path(folder, "out")], capture_output=True, check=True)
            print(f"{lines:>9,} lines: {cpu_seconds() - before:.2f} s of CPU time")


if __name__ == "__main__":
    main()
