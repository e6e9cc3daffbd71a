"""Times each job under Rewarp on the CPU, on PoCL and in OpenMP, and prints ratios from this one run."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import chart

ROOT = Path(__file__).resolve().parents[1]
RUNS_A_TURN = 3
# Longer than an idle thread pool spins, so that one side does not take the cores from the next.
SETTLE_SECONDS = 0.02


@dataclass
class Side:
    command: list[str]
    variables: dict[str, str]

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        environment = {**os.environ, **self.variables}
        return subprocess.Popen([*self.command, *arguments], env=environment, stdin=pipe, stdout=pipe, text=True)

    def output(self, *arguments: str) -> str:
        process = self.start(*arguments)
        text = process.communicate()[0]
        if process.returncode != 0:
            sys.exit(f"failed: {' '.join(self.command + list(arguments))}")
        return text


@dataclass
class Row:
    """Milliseconds."""

    name: str
    rewarp: float
    one_core: float
    pocl: float
    openmp: float

    def ratios(self) -> list[float]:
        return [self.pocl / self.rewarp, self.openmp / self.rewarp, self.one_core / self.rewarp]


def under_rewarp(build: Path, program: str, prefix: list[str]) -> Side:
    variables = {
        "REWARP_TIER": os.environ.get("REWARP_TIER", "compile"),
        "REWARP_CACHE_DIR": os.environ.get("REWARP_CACHE_DIR", str(build / "bench/cache")),
    }
    return Side([*prefix, str(build / "bin/rewarp"), "run", "--device", "cpu", "--", str(build / program)], variables)


def all_sides(build: Path) -> dict[str, Side]:
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    sides = {
        "rewarp": under_rewarp(build, "bench/bench_cuda", []),
        "one_core": under_rewarp(build, "bench/bench_cuda", one_core),
        "openmp": Side([str(build / "bench/bench_openmp")], {}),
    }
    for index, vendors in enumerate([Path("/etc/OpenCL/vendors"), ROOT / ".deps/pocl/etc/OpenCL/vendors"]):
        if (vendors / "pocl.icd").exists():
            variables = {"OCL_ICD_VENDORS": str(vendors / "pocl.icd")}
            sides[f"pocl{index}"] = Side([str(build / "bench/bench_opencl")], variables)
    if len(sides) == 3:
        sys.exit("PoCL is not installed: run make bench")
    return sides


def ask(process: subprocess.Popen[str], request: str) -> str:
    assert process.stdin and process.stdout
    process.stdin.write(request + "\n")
    process.stdin.flush()
    answer = process.stdout.readline()
    if not answer:
        raise RuntimeError(f"{process.args!r} ended with status {process.wait()}")
    return answer.strip()


def measure(name: str, sides: dict[str, Side], turns: int) -> Row:
    """The sides take turns, so a disturbance of the machine falls on all alike. Each one's best time counts."""
    processes: dict[str, subprocess.Popen[str]] = {}
    best: dict[str, float] = {}
    try:
        for _ in range(turns):
            for label, side in sides.items():
                if label not in processes:
                    processes[label] = side.start("--serve", "--runs", str(RUNS_A_TURN), name)
                best[label] = min(best.get(label, float("inf")), float(ask(processes[label], "time")))
                time.sleep(SETTLE_SECONDS)
        for label, process in processes.items():
            if (verdict := ask(process, "end")) != "ok":
                raise RuntimeError(f"{label}: {verdict}")
    finally:
        for process in processes.values():
            process.communicate()
    pocl = min(milliseconds for label, milliseconds in best.items() if label.startswith("pocl"))
    return Row(name, best["rewarp"], best["one_core"], pocl, best["openmp"])


def measure_overheads(build: Path) -> dict[str, float]:
    queue, synchronize = under_rewarp(build, "bench/bench_cuda", []).output("--latency").split()[1::3]
    peak = build / "bench/peak-kilobytes"
    program = under_rewarp(build, "examples/vector_add", ["/usr/bin/time", "--format=%M", f"--output={peak}"])
    seconds = []
    for _ in range(11):
        start = time.perf_counter()
        program.output()
        seconds.append(time.perf_counter() - start)
    return {
        "queue_us": float(queue),
        "launch_and_synchronize_us": float(synchronize),
        "warm_start_ms": 1000 * statistics.median(seconds[1:]),
        "warm_start_peak_mb": int(peak.read_text()) / 1024,
    }


def print_line(name: str, times: list[float], ratios: list[float]) -> None:
    cells = "".join(f"{value:10.3f}" for value in times)
    print(f"{name:18}{cells:30}" + "".join(f"{ratio:9.2f}x" for ratio in ratios), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the jobs whose name contains one of these")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--turns", type=int, default=7, help=f"of {RUNS_A_TURN} runs each, for each side")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the ratios here, as SVG")
    options = parser.parse_args()
    build = options.build.resolve()
    sides = all_sides(build)
    names = sides["openmp"].output("--list", *options.names).split()

    print(f"Milliseconds on {len(os.sched_getaffinity(0))} cores, then Rewarp's speed relative to each rival.")
    print(" " * 18 + "".join(f"{title:>10}" for title in ["Rewarp", "PoCL", "OpenMP", "PoCL", "OpenMP", "one core"]))
    rows = []
    for name in names:
        try:
            rows.append(row := measure(name, sides, max(1, options.turns)))
            print_line(name, [row.rewarp, row.pocl, row.openmp], row.ratios())
        except (RuntimeError, BrokenPipeError) as error:
            print(f"{name:18}FAILED: {error}", flush=True)
    if len(rows) < len(names):
        return 1
    columns = list(zip(*(row.ratios() for row in rows)))
    means = [statistics.geometric_mean(column) for column in columns]
    print_line("geometric mean", [], means)
    print_line("lowest", [], [min(column) for column in columns])

    overheads = {} if options.names else measure_overheads(build)
    for label, value in overheads.items():
        print(f"{label:28}{value:10.2f}")
    if options.json:
        options.json.write_text(json.dumps({"jobs": [asdict(row) for row in rows], **overheads}, indent=2) + "\n")
    if options.chart:
        ratios = {row.name: row.ratios()[:2] for row in rows} | {"geometric mean": means[:2]}
        options.chart.write_text(chart.draw(["PoCL", "OpenMP"], ratios))
    return 0


if __name__ == "__main__":
    sys.exit(main())
