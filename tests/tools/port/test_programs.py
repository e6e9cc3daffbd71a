"""Ports programs, builds them with clang and runs them on a simulated GPU."""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
REWARP = Path(os.environ.get("REWARP_TEST_BUILD", ROOT / "build")).resolve() / "bin/rewarp"
GPU = os.environ.get("REWARP_TEST_GPU", "gfx1100")
ON_ROCM_7 = "REWARP_TEST_ROCM_7" in os.environ

# These need rocThrust and hipCUB. tests/tools/cli/test_port.py checks them as text.
NEED_LIBRARIES = {"thrust_stream", "cub_primitives"}


def execute(*command):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def port(source, folder, *options):
    return execute(REWARP, "port", source, "-o", folder, "--build", GPU, *options)


def run(*program):
    if ON_ROCM_7:
        return execute(ROOT / "scripts/with-rocm.sh", REWARP.parents[1], GPU, *program).stdout
    return execute(REWARP, "run", "--device", f"sim:{GPU}", "--", *program).stdout


@pytest.mark.parametrize("name", sorted({path.stem for path in HERE.glob("cases/*.cu")} - NEED_LIBRARIES))
def test_case_passes(name, tmp_path):
    port(HERE / f"cases/{name}.cu", tmp_path)
    assert run(tmp_path / name) == "PASS\n"


def test_support_header_and_inline_ptx_agree_with_cuda(tmp_path):
    port(HERE / "agreement.cu", tmp_path)
    assert run(tmp_path / "agreement").split() == (HERE / "agreement.txt").read_text().split()


def test_products_use_the_matrix_units(tmp_path):
    port(HERE / "matrix_units.cu", tmp_path, "--build-arg=-save-temps")
    assert run(tmp_path / "matrix_units") == "PASS\n"
    (code,) = (tmp_path / "hip-build" / GPU).glob(f"*{GPU}.s")
    kernels = code.read_text().split("s_endpgm")
    uses = [kernel for kernel in kernels if "v_wmma" in kernel or "v_mfma" in kernel]
    assert len(uses) == (0 if GPU == "gfx1030" else 5)


def test_makefile_project_passes(tmp_path):
    port(HERE / "projects/make", tmp_path)
    assert run(tmp_path / "tree") == "PASS\n"


def test_cmake_project_with_a_custom_command_passes(tmp_path):
    port(HERE / "projects/module", tmp_path / "my port")
    built = tmp_path / "my port/hip-build" / GPU
    assert run(built / "module", built / "square.fatbin") == "PASS\n"


def test_project_in_the_style_of_find_cuda_passes(tmp_path):
    port(HERE / "projects/find_cuda", tmp_path)
    assert run(tmp_path / "hip-build" / GPU / "app") == "PASS\n"


def test_example_project_passes(tmp_path):
    port(ROOT / "examples/contrast", tmp_path)
    assert run(tmp_path / f"hip-build/{GPU}/contrast").endswith("PASS\n")


# ROCm ends the process on a fault or a trap and does not survive a fork, and these GPUs have 64 KB of shared memory.
BEYOND_HIP = ("fault_", "trap", "assertion", "fork_", "early_exit_and_large_dynamic_shared_memory")


@pytest.mark.parametrize("name", ["language", "host"])
def test_the_suites_own_programs_pass(name, tmp_path):
    port(ROOT / f"tests/programs/{name}.cu", tmp_path)
    cases = [case for case in run(tmp_path / name).split() if not case.startswith(BEYOND_HIP)]
    assert cases
    for case in cases:
        run(tmp_path / name, case)


SHOWS_N = '#include <cstdio>\n#include "config.h"\nint main() { printf("%d", N); }\n'


@pytest.mark.parametrize("in_place", [False, True])
def test_make_builds_with_the_users_files_and_changes_none(tmp_path, in_place):
    source = tmp_path / "my project"
    output = source if in_place else tmp_path / "my port's"
    source.mkdir()
    makefile = "k: k.o\n\tnvcc k.o -o k\nk.o: k.cu config.h\n\t/usr/local/cuda/bin/nvcc -c k.cu\n"
    makefile += "config.h: config.def.h\n\tcp config.def.h config.h\n"
    files = {"k.cu": SHOWS_N, "Makefile": makefile, "config.h": "#define N 42\n", "config.def.h": "#define N 1\n"}
    for name, text in (files | {"k.o": "what nvcc made"}).items():
        (source / name).write_text(text)
    command = [REWARP, "port", source, *(["--in-place"] if in_place else ["-o", output])]
    execute(*command)
    (output / "config.h").write_text("#define N 43\n")
    execute(*command, "--build", GPU)
    assert run(output / "k") == "43"
    assert [(output / name).read_text() for name in ("config.h", "k.o")] == ["#define N 43\n", "what nvcc made"]


def test_a_program_does_not_replace_a_file_of_its_name(tmp_path):
    for name, text in {"k.cu": SHOWS_N, "config.h": "#define N 42\n", "k": "my notes"}.items():
        (tmp_path / name).write_text(text)
    command = [REWARP, "port", tmp_path / "k.cu", "--in-place", "--build", GPU]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "is a file of yours" in result.stderr
    assert (tmp_path / "k").read_text() == "my notes"
    assert run(tmp_path / "hip-build" / GPU / "k") == "42"
