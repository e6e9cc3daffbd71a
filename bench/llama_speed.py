"""llama.cpp under Rewarp on an NVIDIA GPU, beside the same program on NVIDIA's driver and libraries."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from run import ROOT, Side

Test = tuple[str, int, bool]
"""What is timed, the tokens already in the context, and whether attention is flash attention."""


def speeds_of(side: Side, arguments: list[str]) -> dict[Test, float]:
    """Tokens a second, in the best of each test's runs."""
    rows = json.loads(side.output(*arguments, "-o", "json"))
    return {
        ("prompt" if row["n_prompt"] else "generation", row["n_depth"], bool(row["flash_attn"])): max(row["samples_ts"])
        for row in rows
    }


def compare(build: Path, device: str, program: Path, model: Path, arguments: list[str], turns: int) -> None:
    command = [str(program), "-m", str(model)]
    sides = [Side(command, {}), Side([str(build / "bin/rewarp"), "run", "--device", device, "--", *command], {})]
    native, translated = zip(*([speeds_of(side, arguments) for side in sides] for _ in range(turns)))
    print(f"{model.stem:44}{'NVIDIA t/s':>12}{'Rewarp t/s':>12}{'speed':>9}")
    for test in native[0]:
        own, ours = (max(turn[test] for turn in side) for side in (native, translated))
        name = f"{test[0]} at depth {test[1]}{', flash attention' if test[2] else ''}"
        print(f"{name:44}{own:12.0f}{ours:12.0f}{ours / own:8.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="llama-bench, from a build for CUDA")
    parser.add_argument("models", nargs="*", default=["Q4_K_M", "F16"], help="files, or kinds of llama_model.py")
    parser.add_argument("--arguments", default="-fa 0,1 -p 512 -n 64 -d 0,2048 -r 5", help="for llama-bench")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--device", default="nvidia", help="nvidia or vulkan")
    parser.add_argument("--turns", type=int, default=2, help="for each side")
    options = parser.parse_args()
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(name)
            if not model.is_file():
                from llama_model import write_model  # It needs the package gguf, which given files do not.

                write_model(model := Path(folder, f"{name}.gguf"), name)
            arguments, turns = options.arguments.split(), max(1, options.turns)
            compare(options.build.resolve(), options.device, options.program, model, arguments, turns)


if __name__ == "__main__":
    main()
