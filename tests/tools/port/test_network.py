"""Holds ported calls of cuDNN, on ROCm 7's MIOpen, to the original on the CPU device. `make test-port` runs this."""

import os

import pytest
from test_programs import HERE, REWARP, execute, port, run


def values_in(output):
    return [(name, float(value)) for name, value in (line.rsplit(" ", 1) for line in output.splitlines())]


def test_every_layer_agrees(tmp_path):
    execute(os.environ["TEST_NVCC"], "-arch=sm_86", HERE / "network.cu", "-o", tmp_path / "original", "-lcudnn")
    expected = values_in(execute(REWARP, "run", "--device", "cpu", "--", tmp_path / "original").stdout)
    port(HERE / "network.cu", tmp_path)
    assert len(expected) > 1000
    assert values_in(run(tmp_path / "network")) == [
        (name, pytest.approx(x, rel=1e-4, abs=1e-4)) for name, x in expected
    ]
