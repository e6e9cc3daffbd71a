"""Installs an application outside the source tree, and runs it with or without Rewarp."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = Sequence[str | Path]

# The packages from conda-forge, then those from PyPI.
PACKAGES = {
    "llama": (["llama.cpp=7700=cuda130*"], []),
    "torch": (
        ["pytorch=2.10.0=cuda129_mkl_py313*", "pip", "numpy", "scipy"],
        ["gguf", "transformers<5", "diffusers", "sentencepiece", "expecttest", "hypothesis"],
    ),
    "torch-cu118": (["pytorch=2.3.1=cuda118*", "python=3.11", "numpy<2"], []),
    "torch-pypi": (["python=3.12", "pip"], ["torch==2.11.0", "numpy"]),
    "tensorflow": (["tensorflow=2.14.0=cuda118*", "python=3.11", "numpy<2"], []),
    "jit": (["python=3.12", "pip"], ["cupy-cuda13x[ctk]", "numba-cuda[cu13]", "numpy<2.4"]),
}


@dataclass
class Setup:
    folder: Path
    rewarp: Path
    device: str
    checks: list[str]

    def install(self, name: str) -> Path:
        """Returns the folder of its programs."""
        prefix = self.folder / name
        conda, pip = PACKAGES[name]
        if not (prefix / "installed").exists():
            create = ["micromamba", "create", "-q", "-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
            subprocess.run(create + conda, check=True, env={**os.environ, "CONDA_OVERRIDE_CUDA": "13.0"})
            if pip:
                subprocess.run([prefix / "bin/pip", "install", "-q", "--no-compile", *pip], check=True)
            (prefix / "installed").touch()
        return prefix / "bin"

    def launcher(self, *options: str | Path) -> Command:
        return [self.rewarp, "run", "--device", self.device, *options, "--"]

    def through_rewarp(self, command: Command, capture: bool = False) -> subprocess.CompletedProcess[str]:
        """Fails unless Rewarp translated some kernel of the program."""
        with tempfile.TemporaryDirectory() as dump:
            environment = {**os.environ, "REWARP_DUMP_DIR": dump}
            result = subprocess.run([*self.launcher(), *command], env=environment, capture_output=capture, text=True)
            if result.returncode == 0 and not os.listdir(dump):
                sys.exit(f"no kernel of {command[0]} went through Rewarp")
        return result

    def script(self, installation: str, name: str) -> bool:
        """Runs one of this folder's scripts, which compares the results itself."""
        return self.through_rewarp([self.install(installation) / "python", HERE / name, *self.checks]).returncode == 0

    def without_gpu(self) -> dict[str, str]:
        """A CUDA build does not even load without a driver, so it gets ours with no device."""
        return {**os.environ, "LD_LIBRARY_PATH": str(self.rewarp.parents[1] / "lib/rewarp"), "CUDA_VISIBLE_DEVICES": ""}
