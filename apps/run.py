"""Installs published CUDA applications outside the source tree, and checks each against its own CPU back end."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
MODEL = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/"
MODEL_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


@dataclass
class Setup:
    folder: Path
    rewarp: Path
    device: str
    checks: list[str]

    def install(self, name: str, conda: list[str], pip: list[str]) -> Path:
        prefix = self.folder / name
        if not (prefix / "installed").exists():
            create = ["micromamba", "create", "-q", "-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
            subprocess.run(create + conda, check=True, env={**os.environ, "CONDA_OVERRIDE_CUDA": "13.0"})
            if pip:
                subprocess.run([prefix / "bin/pip", "install", "-q", *pip], check=True)
            (prefix / "installed").touch()
        return prefix / "bin"

    def through_rewarp(self, command: list[str], capture: bool) -> subprocess.CompletedProcess[str]:
        """Fails unless Rewarp translated some kernel of the program."""
        with tempfile.TemporaryDirectory() as dump:
            launcher = [str(self.rewarp), "run", "--device", self.device, "--"]
            environment = {**os.environ, "REWARP_DUMP_DIR": dump}
            result = subprocess.run(launcher + command, env=environment, capture_output=capture, text=True)
            if result.returncode == 0 and not os.listdir(dump):
                sys.exit(f"no kernel of {command[0]} went through Rewarp")
        return result


def install_pytorch(setup: Setup) -> Path:
    conda = ["pytorch=2.10.0=cuda129_mkl_py313*", "pip", "numpy"]
    return setup.install("torch", conda, ["gguf", "transformers<5", "sentencepiece", "expecttest", "hypothesis"])


def make_model(setup: Setup, tools: Path, kind: str) -> Path:
    source, model = setup.folder / "smol", setup.folder / f"smol-{kind}.gguf"
    if model.exists():
        return model
    partial = model.with_suffix(".part")
    command: list[str | Path]
    if kind == "F16":
        source.mkdir(exist_ok=True)
        for name in MODEL_FILES:
            urllib.request.urlretrieve(MODEL + name, source / name)
        converter = [install_pytorch(setup) / "python", tools / "convert_hf_to_gguf.py"]
        command = [*converter, source, "--outtype", "f16", "--outfile", partial]
    else:
        command = [tools / "llama-quantize", make_model(setup, tools, "F16"), partial, kind]
    subprocess.run(command, check=True, capture_output=True, env=without_gpu(setup))
    return partial.rename(model)


def without_gpu(setup: Setup) -> dict[str, str]:
    """A CUDA build does not even load without a driver, so it gets ours with no device."""
    return {**os.environ, "LD_LIBRARY_PATH": str(setup.rewarp.parents[1] / "lib/rewarp"), "CUDA_VISIBLE_DEVICES": ""}


def perplexity(result: subprocess.CompletedProcess[str]) -> float:
    found = re.search(r"Final estimate: PPL = ([0-9.]+)", result.stdout + result.stderr)
    if not found:
        sys.exit(f"llama-perplexity failed:\n{result.stderr[-2000:]}")
    return float(found[1])


def check_llama(setup: Setup) -> bool:
    tools = setup.install("llama", ["llama.cpp=7700=cuda130*"], [])
    passed = True
    for kind in setup.checks or ["F16", "Q8_0", "Q4_K_M"]:
        for attention in ["off", "on"]:
            command = [str(tools / "llama-perplexity"), "-m", str(make_model(setup, tools, kind)), "-fa", attention]
            command += ["-f", str(HERE.parent / "LICENSE"), "-c", "256", "-b", "256", "--chunks", "4", "--no-warmup"]
            native = subprocess.run([*command, "-ngl", "0"], env=without_gpu(setup), capture_output=True, text=True)
            expected, got = perplexity(native), perplexity(setup.through_rewarp([*command, "-ngl", "99"], True))
            close = abs(got / expected - 1) <= 0.01
            print(f"{'ok' if close else 'FAILED'} {kind}, flash attention {attention}: {got}, CPU back end {expected}")
            passed &= close
    return passed


def check_pytorch(setup: Setup) -> bool:
    command = [str(install_pytorch(setup) / "python"), str(HERE / "pytorch_checks.py"), *setup.checks]
    return setup.through_rewarp(command, False).returncode == 0


APPLICATIONS: dict[str, Callable[[Setup], bool]] = {"llama": check_llama, "pytorch": check_pytorch}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("application", nargs="?", choices=list(APPLICATIONS))
    parser.add_argument("checks", nargs="*", help="quantisation types or PyTorch checks; the default is all")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--folder", type=Path, default=Path.home() / ".cache/rewarp-apps")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    setup = Setup(arguments.folder.resolve(), arguments.build.resolve() / "bin/rewarp", "cpu", arguments.checks)
    names = [arguments.application] if arguments.application else list(APPLICATIONS)
    results = [APPLICATIONS[name](setup) for name in names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
