"""How the time and the memory of compiling a kernel grow when the kernel is ten times as long."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from run import ROOT

HEAD = """.version 8.0
.target sm_80
.address_size 64
.visible .entry kernel(.param .u64 data) {
  .shared .align 4 .f32 tile[256];
  .reg .pred %p; .reg .b32 %i, %own, %other, %n; .reg .f32 %x, %y; .reg .b64 %at;
  ld.param.u64 %at, [data]; cvta.to.global.u64 %at, %at;
  mov.u32 %i, %tid.x; mad.wide.u32 %at, %i, 4, %at; ld.global.f32 %x, [%at];
  mov.u32 %own, tile; mad.lo.u32 %own, %i, 4, %own; xor.b32 %other, %own, 128;
"""
TAIL = "  st.global.f32 [%at], %x;\n}\n"
LOAD = "ld.global.f32 %y, [%at+{0}]; fma.rn.f32 %x, %x, %y, %y;"
# A kernel repeats one of these.
STYLES: dict[str, Callable[[int], str]] = {
    "straight": lambda step: LOAD.format(1024 * step) + " mul.f32 %y, %x, %y; add.f32 %x, %x, %y;",
    "branches": lambda step: f"setp.lt.f32 %p, %x, {step}.5; @%p bra L{step}; {LOAD.format(1024 * step)} L{step}:",
    "loops": lambda step: (
        f"ld.global.u32 %n, [%at+{1024 * step}]; L{step}: fma.rn.f32 %x, %x, %x, {step}.5;"
        f" sub.s32 %n, %n, 1; setp.gt.s32 %p, %n, 0; @%p bra L{step};"
    ),
    "barriers": lambda step: (
        f"st.shared.f32 [%own], %x; bar.sync 0; ld.shared.f32 %x, [%other]; bar.sync 0; {LOAD.format(1024 * step)}"
    ),
}
LAUNCH = """import ctypes as c, sys
cuda, context, module, kernel, data = c.CDLL("libcuda.so.1"), *(c.c_void_p() for _ in range(4))
sys.exit(cuda.cuInit(0) or cuda.cuCtxCreate_v2(c.byref(context), 0, 0)
    or cuda.cuModuleLoad(c.byref(module), sys.argv[1].encode())
    or cuda.cuModuleGetFunction(c.byref(kernel), module, b"kernel")
    or cuda.cuMemAlloc_v2(c.byref(data), c.c_size_t(1 << 26))
    or cuda.cuLaunchKernel(kernel, 1, 1, 1, 256, 1, 1, 0, None, c.byref(c.pointer(data)), None)
    or cuda.cuCtxSynchronize())
"""


def cost(build: Path, target: str, style: str, steps: int) -> tuple[float, float]:
    """Processor seconds and peak megabytes of a process that launches the kernel once, with its compiler."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.ptx")
        source.write_text(HEAD + "\n".join(map(STYLES[style], range(1, steps + 1))) + TAIL)
        tier, variables = ("compile", {}) if target == "cpu" else ("interpret", {"REWARP_COMPILE_FOR": target})
        launcher = [str(build / "bin/rewarp"), "run", "--device", "cpu", "--tier", tier, "--cache-dir", folder, "--"]
        process = subprocess.Popen([*launcher, sys.executable, "-S", "-c", LAUNCH, source], env=os.environ | variables)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    if status != 0:
        sys.exit(f"the {style} kernel of {steps} steps failed for {target}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("styles", nargs="*", help=f"of {', '.join(STYLES)}; the default is all")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--steps", type=int, default=100, help="of the shorter kernel")
    parser.add_argument("--targets", nargs="+", default=["cpu", "gfx1100"])
    options = parser.parse_args()
    print(f"{'':20}{'seconds':>16}{'':8}{'MB':>12}")
    for target in options.targets:
        for style in options.styles or STYLES:
            short, long = (cost(options.build.resolve(), target, style, options.steps * times) for times in (1, 10))
            seconds = f"{short[0]:8.2f}{long[0]:8.2f}{long[0] / short[0]:7.1f}x"
            print(f"{target:10}{style:10}{seconds}{short[1]:6.0f}{long[1]:6.0f}{long[1] / short[1]:7.1f}x", flush=True)


if __name__ == "__main__":
    main()
