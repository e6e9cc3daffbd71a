import os
import shutil
from pathlib import Path

import pytest
from conftest import BUILD, DEPS, PROGRAMS, SOURCE, windows_path

FULL = pytest.mark.skipif("REWARP_TEST_FULL" not in os.environ, reason="slow: set REWARP_TEST_FULL")
RIGHT = "kernel says 42 2.5\nright\n"
NEWEST = DEPS / "windows-newest"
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


@pytest.mark.parametrize("version", ["110", "12", "13"])
@pytest.mark.parametrize("tier", ["compile", "interpret"])
def test_nvidias_runtime_runs_kernels_also_after_a_fault(wine, version, tier):
    result = wine.rewarp("run", "--tier", tier, "--", *runtime(version), "fault")
    assert result.stdout == RIGHT and "illegal address" in result.stderr


def test_the_newest_stub_and_scans_verdict_on_it(wine, tmp_path):
    stub = NEWEST / "cudart64_13.dll"
    assert wine.rewarp("run", "--", PROGRAMS / "runtime.exe", stub, PROGRAMS / "kernels.fatbin").stdout == RIGHT
    # Under this name it stands for a program that links the runtime statically.
    shutil.copy(stub, tmp_path / "program.exe")
    shutil.copy(PROGRAMS / "kernels.fatbin", tmp_path)
    wine.rewarp("scan", tmp_path)


def test_nvrtc_and_nvjitlink_give_cubins_that_run(wine):
    result = wine.rewarp("run", "--", PROGRAMS / "compilers.exe", WINEPATH=windows_path(NEWEST))
    assert (result.stdout, result.stderr) == ("right\n", "")


def test_a_twin_lends_its_ptx(wine):
    command = [*runtime("13")[:2], PROGRAMS / "machine_code.fatbin"]
    assert "has no PTX" in wine.rewarp("run", "--", *command, status=1).stderr
    assert wine.rewarp("run", "--twin", PROGRAMS / "kernels.fatbin", "--", *command).stdout == RIGHT


@pytest.mark.parametrize("cudart", [DEPS / "windows-cudart/cudart32_110.dll", PROGRAMS / "cudart32_30_9.dll"])
def test_a_32_bit_program_that_uses_the_runtime(wine, cudart):
    assert wine.rewarp("run", "--", PROGRAMS / "runtime32.exe", cudart, SOURCE / "particles.ptx").stdout == "right\n"


def test_the_hip_device(wine, radeon):
    assert wine.rewarp("run", "--", *runtime("12"), **radeon).stdout == RIGHT
    report = wine.rewarp("doctor", **radeon).stdout
    assert "hip/bin/amdhip64_6.dll" in report and "(gfx1100): tested" in report


def test_hip_as_pip_installs_it(wine, radeon, tmp_path):
    packages = tmp_path / "Lib/site-packages"
    shutil.copytree(PROGRAMS / "hip", packages / "_rocm_sdk_core")
    shutil.copy(wine.root / "lib/rewarp/rewarp-nvtx.dll", packages / "_rocm_sdk_core/bin/amd_comgr0702.dll")
    (packages / "_rocm_sdk_libraries_gfx110X_all/bin").mkdir(parents=True)
    (packages / "_rocm_sdk_libraries_gfx110X_all/bin/libhipblaslt.dll").touch()
    variables = radeon | {"HIP_PATH": "", "VIRTUAL_ENV": windows_path(tmp_path)}
    assert "hipblaslt detected" in wine.rewarp("doctor", **variables).stdout
    assert "amd_comgr0702.dll" in wine.rewarp("run", "--log=debug", "--", *runtime("12"), **variables).stderr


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
