"""Runs the oracle suite, the test programs and math_test on a Vulkan driver: lavapipe, unless --system is given."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
SKIPPED = 77

# They need blocks that wait for each other, or a device that says that it has those.
COOPERATIVE = ["grid_synchronization", "clusters/", "newest_ptx/host_and_kernel_agree"]
# On lavapipe these would test the driver, which compiles with LLVM inside the process and has one queue.
ABOUT_LAVAPIPE = ["guest/cold_limit_", "guest/freed_memory"]
# A GPU's own answer to these may be a reset, which is no part of a test.
FAULTS = "/fault_"

# The poorest driver that Rewarp takes: no doubles, halves or fused multiply-add, and shared memory of words alone.
POOREST = "shaderFloat64,shaderFloat16,fma,VK_KHR_workgroup_memory_explicit_layout,VK_EXT_shader_atomic_float"

SAMPLE_OF_ORACLE = [
    ("", "float", "div.rn.f"),
    ("", "float", "fma.rm.f"),
    ("", "convert", "cvt.rni.s32.f64"),
    ("", "warp", "vote"),
    ("", "integer", "rem."),
    (POOREST, "float", "sqrt.rn"),
    (POOREST, "float", "fma.rn.f"),
    (POOREST, "memory", "red.shared"),
]
SAMPLE_OF_PROGRAMS = ["language/spin_lock", "language/printf", "lock_step/named", "lock_step/largest", "fault_null"]
SAMPLE_OF_PROGRAMS += ["lock_step/rectangles", "host/events", "host/assertion", "radeon/many_streams", "bench/softmax"]
SAMPLE_OF_PROGRAMS += [
    "language/rounding_of_divisions",
    "language/subnormals_in",
    "language/wmma",
    "short_threads",
    "idle_streams",
]


def use_lavapipe(folder: Path) -> None:
    os.environ["REWARP_VULKAN_LOADER"] = str(folder / "lib/libvulkan.so.1")
    os.environ["VK_DRIVER_FILES"] = str(folder / "share/vulkan/icd.d/lvp_icd.x86_64.json")
    os.environ["VK_LAYER_PATH"] = str(folder / "share/vulkan/explicit_layer.d")
    # conda-forge's LLVM needs a newer C++ runtime than the one that a program has loaded from the system.
    os.environ["LD_LIBRARY_PATH"] = str(folder / "lib")


class Suites:
    def __init__(self, build: Path, validates: bool) -> None:
        self.build = build
        self.failures = 0
        self.variables = {"REWARP_CLANG": "/no/such/clang"}
        if validates:
            self.variables["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"

    def launcher(self) -> list[str | Path]:
        return [self.build / "bin/rewarp", "run", "--device", "vulkan", "--cache-dir", self.build / "tests/cache", "--"]

    def expect(self, name: str, command: list[str | Path], status: int = 0, text: str = "", **variables: str) -> None:
        environment = {**os.environ, **self.variables, **variables}
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        passed = result.returncode == status and text in result.stdout and "Validation Error" not in result.stdout
        print(f"ok {name}" if passed else f"FAILED {name}: status {result.returncode}\n{result.stdout}", flush=True)
        self.failures += not passed

    def oracle(self, without: str, name: str, only: str = "") -> None:
        command = [*self.launcher(), self.build / "tests/bin/oracle", ROOT / f"tests/compiler/oracle/{name}.cases"]
        title = f"oracle {name} {only}" + (" on a poorer driver" if without else "")
        self.expect(title, [*command, *(["--only", only] if only else [])], REWARP_VULKAN_WITHOUT=without)

    def programs(self, *arguments: str, **variables: str) -> None:
        runner = ROOT / "tests/programs/run.py"
        command: list[str | Path] = [sys.executable, runner, "--build", self.build, "--device", "vulkan", *arguments]
        self.expect("programs", command, 0, "", **variables)

    def refusals(self) -> None:
        grid: list[str | Path] = [self.build / "tests/programs/language", "grid_synchronization"]
        self.expect("a cooperative launch is refused", [*self.launcher(), *grid], 1, "needs a cooperative launch")
        doctor: list[str | Path] = [self.build / "bin/rewarp", "doctor", "--device", "vulkan"]
        automatic = [self.build / "bin/rewarp", "run", "--", self.build / "examples/vector_add"]
        self.expect(
            "auto takes no software driver",
            automatic,
            0,
            "running on the CPU" if "VK_LAYER_PATH" in os.environ else "0 wrong",
        )
        self.expect("doctor needs no compiler", doctor, 0, "(vulkan): tested")
        self.expect("doctor names a missing loader", doctor, 1, "Vulkan is not installed", REWARP_VULKAN_LOADER="/none")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--sample", action="store_true", help="a few cases of each kind, under the validation layer")
    parser.add_argument("--system", action="store_true", help="use this machine's own Vulkan driver")
    options = parser.parse_args()
    if not options.system:
        if not (ROOT / ".deps/lavapipe/installed").exists():
            print("lavapipe is not installed. Run scripts/bootstrap.sh test.")
            return 1 if os.environ.get("CI") else SKIPPED
        use_lavapipe(ROOT / ".deps/lavapipe")
    suites = Suites(options.build.resolve(), validates=options.sample and not options.system)
    suites.refusals()
    seeds = "4" if options.sample else "100"
    random_programs = [*suites.launcher(), suites.build / "tests/bin/random_programs"]
    suites.expect("random programs", [*random_programs, "0", seeds])
    suites.expect("random programs with subnormals", [*random_programs, "--subnormals", "0", seeds])
    if options.sample:
        for without, name, only in SAMPLE_OF_ORACLE:
            suites.oracle(without, name, only)
        suites.programs(*SAMPLE_OF_PROGRAMS)
        return int(suites.failures != 0)
    for cases in sorted((ROOT / "tests/compiler/oracle").glob("*.cases")):
        suites.oracle("", cases.stem)
    for name in ["float", "half", "convert", "memory", "tensor"]:
        suites.oracle(POOREST, name)
    left_out = COOPERATIVE + ([] if options.system else ABOUT_LAVAPIPE)
    suites.programs("--timeout=900", *(f"--skip={part}" for part in [*left_out, FAULTS]))
    suites.programs(FAULTS, REWARP_VULKAN_ADDRESSES="checked")
    suites.expect("math_test", [*suites.launcher(), suites.build / "tests/bin/math_test"])
    return int(suites.failures != 0)


if __name__ == "__main__":
    sys.exit(main())
