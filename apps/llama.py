"""Compares llama.cpp's perplexity through Rewarp with that of its own CPU back end."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

from installation import HERE, Command, Setup

MODEL = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/"
MODEL_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


# Random weights with the real model's tokenizer, few enough for a simulated GPU.
SHRINK = """import sys, torch, transformers as t
torch.manual_seed(1)
sizes = dict(hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=2, num_key_value_heads=1)
config = t.AutoConfig.from_pretrained(sys.argv[1], head_dim=64, initializer_range=0.1, **sizes)
t.AutoModelForCausalLM.from_config(config).save_pretrained(sys.argv[1])
"""


def make_model(setup: Setup, kind: str, size: str = "smol") -> Path:
    tools, source, model = setup.install("llama"), setup.folder / size, setup.folder / f"{size}-{kind}.gguf"
    if model.exists():
        return model
    partial = model.with_suffix(".part")
    command: Command
    if kind == "F16":
        source.mkdir(exist_ok=True)
        for name in MODEL_FILES:
            urllib.request.urlretrieve(MODEL + name, source / name)
        if size == "tiny":
            subprocess.run(
                [setup.install("torch") / "python", "-c", SHRINK, source], check=True, env=setup.without_gpu()
            )
        converter = [setup.install("torch") / "python", tools / "convert_hf_to_gguf.py"]
        command = [*converter, source, "--outtype", "f16", "--outfile", partial]
    else:
        command = [tools / "llama-quantize", make_model(setup, "F16", size), partial, kind]
    subprocess.run(command, check=True, capture_output=True, env=setup.without_gpu())
    return partial.rename(model)


def perplexity(result: subprocess.CompletedProcess[str]) -> float:
    found = re.search(r"Final estimate: PPL = ([0-9.]+)", result.stdout + result.stderr)
    if not found:
        sys.exit(f"llama-perplexity failed:\n{result.stderr[-2000:]}")
    return float(found[1])


def check_perplexity(setup: Setup, size: str = "smol") -> bool:
    tokens, chunks = ("32", "1") if size == "tiny" else ("256", "4")
    program = str(setup.install("llama") / "llama-perplexity")
    passed = True
    for kind in setup.checks or ["F16", "Q8_0", "Q4_K_M"]:
        for attention in ["off", "on"]:
            command = [program, "-m", str(make_model(setup, kind, size)), "-fa", attention]
            command += [
                "-f",
                str(HERE.parent / "LICENSE"),
                "-c",
                tokens,
                "-b",
                tokens,
                "--chunks",
                chunks,
                "--no-warmup",
            ]
            native = subprocess.run([*command, "-ngl", "0"], env=setup.without_gpu(), capture_output=True, text=True)
            expected, got = perplexity(native), perplexity(setup.through_rewarp([*command, "-ngl", "99"], True))
            close = abs(got / expected - 1) <= 0.01
            verdict = "ok" if close else "FAILED"
            print(f"{verdict} {kind}, flash attention {attention}: {got}, CPU back end {expected}", flush=True)
            passed &= close
    return passed


def measure_speed(setup: Setup) -> bool:
    command: Command = [setup.install("llama") / "llama-bench", "-m", make_model(setup, "Q8_0"), "-o", "json"]
    command = [*command, "-p", "0", "-n", "32", "-r", "5", "-t", str(len(os.sched_getaffinity(0)))]
    native = subprocess.run([*command, "-ngl", "0"], env=setup.without_gpu(), capture_output=True, text=True)
    results = [native, setup.through_rewarp([*command, "-ngl", "99"], True)]
    own, ours = (max(json.loads(result.stdout)[0]["samples_ts"]) for result in results)
    print(f"Q8_0 generation: {ours:.1f} tokens a second, CPU back end {own:.1f}: {ours / own:.2f}x")
    return True


def check_operators(setup: Setup) -> bool:
    command: Command = [setup.install("torch") / "python", HERE / "ggml_operators.py", setup.install("llama").parent]
    return setup.through_rewarp([*command, *setup.checks]).returncode == 0
