"""Holds Rewarp's own runtime to NVIDIA's, with the same driver under both. pytest runs this file under Rewarp."""

import os
import re
import subprocess
from pathlib import Path

import pytest

BUILD, NVIDIA = Path(os.environ["TEST_BUILD"]), Path(os.environ["TEST_NVIDIA"])
OURS = BUILD / "tests/cudart"
CALLS, PER_THREAD = BUILD / "tests/api/cudart/runtime_calls", BUILD / "tests/programs/host_shared_per_thread"


def output_of(*command, runtime=NVIDIA):
    variables = os.environ | {"REWARP_DEVICE": "cpu,cpu", "REWARP_TIER": "interpret"}
    variables["LD_PRELOAD"] += f":{runtime}/libcudart.so.13"
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-500:] + result.stderr
    return result.stdout.splitlines()


def exports_of(folder):
    return {
        line.split()[-1].split("@")[0] for line in output_of("nm", "-D", "--defined-only", folder / "libcudart.so.13")
    }


@pytest.mark.parametrize("case", output_of(CALLS))
def test_each_call_gives_what_nvidias_does(case):
    expected = output_of(CALLS, case)
    assert len(expected) > 5
    assert output_of(CALLS, case, runtime=OURS) == expected


def test_it_is_ours_that_is_tested():
    assert any(str(OURS) in line for line in output_of("cat", "/proc/self/maps", runtime=OURS))


def test_it_has_all_of_nvidias_functions():
    only_on_linux_or_private = re.compile("EGL|VDPAU|Subgrid|__cudaGetProcAddress")
    assert [name for name in exports_of(NVIDIA) - exports_of(OURS) if not only_on_linux_or_private.search(name)] == []


@pytest.mark.parametrize("case", output_of(PER_THREAD))
def test_a_program_with_a_default_stream_for_each_thread(case):
    output_of(PER_THREAD, case, runtime=OURS)
