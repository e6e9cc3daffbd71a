"""Installs published CUDA applications outside the source tree, and checks each against its own CPU back end."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import llama
from installation import HERE, Command, Setup


def check_distributed(setup: Setup) -> bool:
    options = ["--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    return (
        setup.through_rewarp([setup.install("torch") / "torchrun", *options, HERE / "distributed.py"]).returncode == 0
    )


def check_missing_ptx(setup: Setup) -> bool:
    program = "import torch; print((torch.ones(4, device='cuda') + 1).cpu())"
    result = setup.through_rewarp([setup.install("torch-pypi") / "python", "-c", program], True)
    said = [line for line in result.stderr.splitlines() if line.startswith("rewarp:")]
    told = any(all(part in line for part in ("libtorch_cuda.so", "no PTX", "conda-forge")) for line in said)
    passed = result.returncode == 1 and told
    print("ok" if passed else "FAILED", *said)
    return passed


def measure_waiting(setup: Setup) -> bool:
    script: Command = [setup.install("torch") / "python", HERE / "waiting.py"]
    own = json.loads(subprocess.check_output([*script, "cpu"], env=setup.without_gpu()))
    with tempfile.TemporaryDirectory() as cache:
        for state in ["empty", "warm"]:
            ours = json.loads(subprocess.check_output([*setup.launcher("--cache-dir", cache), *script, "cuda"]))
            times = f"first operation {ours['operation']:.2f} s, ResNet-18 {ours['resnet']:.2f} s"
            print(f"{state} cache: {times}, {ours['megabytes'] - own['megabytes']:.0f} MB more than on the CPU")
    return True


APPLICATIONS: dict[str, Callable[[Setup], bool]] = {
    "llama": llama.check_perplexity,
    "llama-tiny": lambda setup: llama.check_perplexity(setup, "tiny"),
    "ggml": llama.check_operators,
    "llama-speed": llama.measure_speed,
    "pytorch-speed": lambda setup: setup.script("torch", "pytorch_speed.py"),
    "pytorch": lambda setup: setup.script("torch", "pytorch_checks.py"),
    "op_db": lambda setup: setup.script("torch", "pytorch_operators.py"),
    "torchrun": check_distributed,
    "waiting": measure_waiting,
    "ppo": lambda setup: setup.script("torch-cu118", "ppo.py"),
    "no-ptx": check_missing_ptx,
    "tensorflow": lambda setup: setup.script("tensorflow", "tensorflow_checks.py"),
    "jit": lambda setup: setup.script("jit", "jit_checks.py"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("application", nargs="?", choices=list(APPLICATIONS))
    parser.add_argument("checks", nargs="*", help="quantisation types, operators or checks; the default is all")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--device", default="cpu", help="as for rewarp run")
    parser.add_argument("--folder", type=Path, default=Path.home() / ".cache/rewarp-apps")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    setup = Setup(options.folder.resolve(), options.build.resolve() / "bin/rewarp", options.device, options.checks)
    results = [APPLICATIONS[name](setup) for name in ([options.application] if options.application else APPLICATIONS)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
