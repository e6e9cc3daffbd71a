import os
from pathlib import Path

import pytest
from conftest import BUILD, DEPS, PROGRAMS, SOURCE, windows_path

FULL = pytest.mark.skipif("REWARP_TEST_FULL" not in os.environ, reason="slow: set REWARP_TEST_FULL")
RIGHT = "kernel says 42 2.5\nright\n"
PARTICLES = [PROGRAMS / "particles.exe", SOURCE / "particles.ptx", SOURCE / "generic.ptx"]


def runtime(version: str) -> list[Path]:
    return [PROGRAMS / "runtime.exe", DEPS / f"windows-cudart/cudart64_{version}.dll", PROGRAMS / "kernels.fatbin"]


@pytest.fixture
def radeon() -> dict[str, str]:
    """The variables under which the stand-in for AMD's DLL reaches the simulator of the build for Linux."""
    simulator, hip = Path(str(BUILD).removesuffix("-windows"), "lib/rewarp/librewarp_sim.so"), DEPS / "hip/lib"
    if not simulator.exists() or not hip.exists():
        assert "CI" not in os.environ
        pytest.skip("needs the virtual Radeon: run make test first")
    preloaded = [PROGRAMS / "door.so", simulator, hip / "libgcc_s.so.1", hip / "libstdc++.so.6"]
    return {
        "LD_PRELOAD": ":".join(map(str, preloaded)),
        "STAND_IN_HIP": str(hip / "libamdhip64.so"),
        "HIP_PATH": windows_path(PROGRAMS / "hip"),
        "HSA_ENABLE_SDMA": "0",
        "REWARP_SIM_GPUS": "gfx1100",
        "REWARP_DEVICE": "amd",
    }


@pytest.mark.parametrize("version", ["110", "12"])
@pytest.mark.parametrize("tier", ["compile", "interpret"])
def test_nvidias_runtime_runs_kernels_also_after_a_fault(wine, version, tier):
    result = wine.rewarp("run", "--tier", tier, "--", *runtime(version), "fault")
    assert result.stdout == RIGHT and "illegal address" in result.stderr


def test_cuda_13_is_refused_by_name(wine, tmp_path):
    assert "nvcudart_hybrid64.dll" in wine.rewarp("run", "--", *runtime("13"), status=1).stderr
    # Under this name it stands for a program that links the runtime statically.
    program = tmp_path / "program.exe"
    program.write_bytes(runtime("13")[1].read_bytes())
    assert "nvcudart_hybrid64.dll" in wine.rewarp("scan", program, status=1).stdout


def test_the_hip_device(wine, radeon):
    assert wine.rewarp("run", "--", *runtime("12"), **radeon).stdout == RIGHT
    report = wine.rewarp("doctor", **radeon).stdout
    assert "hip/bin/amdhip64_6.dll" in report and "(gfx1100): tested" in report


def test_a_32_bit_simulation_and_the_death_of_its_helper(wine):
    result = wine.rewarp("run", "--tier", "compile", "--", *PARTICLES, "kill")
    assert result.stdout == "right\n" and "is not running" in result.stderr
    assert wine.rewarp("run", "--tier", "interpret", "--", *PARTICLES).stdout == "right\n"


def test_a_32_bit_simulation_on_the_hip_device(wine, radeon):
    assert wine.rewarp("run", "--", *PARTICLES, **radeon).stdout == "right\n"


@pytest.mark.parametrize("tier", ["interpret", pytest.param("compile", marks=FULL)])
def test_the_oracle_suite(wine, tier):
    output = wine.rewarp("run", "--tier", tier, "--", wine.root / "lib/rewarp/probes/oracle-full.exe").stdout
    assert ", 0 are wrong" in output


@FULL
def test_the_oracle_suite_on_the_hip_device(wine, radeon):
    assert ", 0 are wrong" in wine.rewarp("run", "--", wine.root / "lib/rewarp/probes/oracle-full.exe", **radeon).stdout


@FULL
def test_the_conformance_suite(wine):
    assert "[  PASSED  ]" in wine.rewarp("run", "--", PROGRAMS / "conformance.exe").stdout
