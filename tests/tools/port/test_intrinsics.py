"""Holds each ported intrinsic, on a simulated GPU, to the original on the CPU device, which gives NVIDIA's results."""

import json
import os
import re
import subprocess

import intrinsics
import numpy as np
from test_programs import REWARP, execute, port, run

NVCC = os.environ["TEST_NVCC"]

# CUDA defines these only by a bound on their error: the fast ones for moderate inputs, and the library's for all.
FAST = re.compile(r"__(cos|sin|tan|tanh|exp|exp10|log|log2|log10|pow|fdivide)f$")
INEXACT = re.compile(
    r"(h2?)?(a?(cos|sin|tan)|exp|log[^b]|logf?$|r?cbrt|rsqrt|sqrt$|rcp|r?hypot|r?norm|pow|erf|.gamma|[jy][01n]|cyl)|__h2?div|/"
)
RELATIVE_ERROR = {"f8": 1e-13, "f4": 1e-5, "f2": 2**-9, "bf": 2**-6}


def reported(functions, folder):
    """The functions that the porter names as left to do, which it need not get right."""
    source = folder / "all.cu"
    source.write_text(intrinsics.program(functions))
    result = subprocess.run(
        [REWARP, "port", source, "-o", folder / "all", "--json", "--no-check"], capture_output=True, check=False
    )
    lines = source.read_text().splitlines()
    return {f for entry in json.loads(result.stdout)["left"] for f in functions if f.call() in lines[entry["line"] - 1]}


def agree(function, operands, expected, got):
    """For each sample. Any NaN matches a NaN."""
    element = intrinsics.TYPES[function.result][0]
    if element not in ("f2", "f4", "f8", "bf"):
        return (expected == got).all(axis=1)
    same = (expected == got) & (np.signbit(expected) == np.signbit(got)) | np.isnan(expected) & np.isnan(got)
    if FAST.match(function.name) or INEXACT.match(function.name):
        error = RELATIVE_ERROR[element]
        # Near a zero of these, the bound is on the absolute error.
        crosses_zero = FAST.match(function.name) or re.match("h|[jy][01n]|lgamma", function.name)
        least = max(error, 1e-11) if crosses_zero else 4 * np.finfo(expected.dtype).smallest_subnormal
        same |= np.isclose(got.astype("f8"), expected.astype("f8"), rtol=error, atol=least)
    if re.match("[jy]n", function.name):
        # CUDA divides by x, and so gives a NaN or the wrong sign at and next to zero.
        same |= np.abs(operands[1]) < 1e-30
    if FAST.match(function.name):
        limit = 1.5 if function.name == "__tanf" else np.pi if re.search("sin|cos", function.name) else 10
        for values in operands:
            same |= ~((np.abs(values) < limit) & (np.abs(values) > 1e-30))
    return same.all(axis=1)


def differences(functions, inputs, expected, got):
    for function, wanted, ours in zip(functions, expected, got):
        kinds = list(intrinsics.TYPES)
        operands = [intrinsics.decode(inputs[kinds.index(kind), i], kind) for i, kind in enumerate(function.operands)]
        wanted, ours = intrinsics.decode(wanted, function.result), intrinsics.decode(ours, function.result)
        with np.errstate(all="ignore"):
            wrong = np.flatnonzero(~agree(function, operands, wanted, ours))
        if len(wrong):
            at = wrong[0]
            given = [values[at].tolist() for values in operands]
            yield f"{function}: {len(wrong)} differ; {given} gives {ours[at].tolist()}, not {wanted[at].tolist()}"


def test_every_intrinsic_agrees_or_is_reported(tmp_path):
    functions = intrinsics.declared(NVCC, tmp_path)
    left = reported(functions, tmp_path)
    assert len(functions) > 900 and len(left) < 10, sorted(map(str, left))
    functions = [function for function in functions if function not in left]
    source, inputs = tmp_path / "calls.cu", intrinsics.inputs()
    source.write_text(intrinsics.program(functions))
    inputs.tofile(tmp_path / "inputs")
    execute(NVCC, "-arch=compute_86", "-code=compute_86", source, "-o", tmp_path / "original")
    on_cpu = [REWARP, "run", "--device", "cpu", "--tier", "interpret", "--"]
    execute(*on_cpu, tmp_path / "original", tmp_path / "inputs", tmp_path / "expected")
    port(source, tmp_path / "ported")
    run(tmp_path / "ported/calls", tmp_path / "inputs", tmp_path / "got")
    expected, got = (np.fromfile(tmp_path / name, "u8").reshape(len(functions), -1) for name in ("expected", "got"))
    found = list(differences(functions, inputs, expected, got))
    assert not found, "\n".join(found)
