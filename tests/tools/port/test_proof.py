"""How `port` proves its result, by compiling and by running, and its trees for both vendors."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from test_programs import HERE, REWARP, execute

SUM = "sum 1000\n"


@pytest.fixture(autouse=True)
def nvcc_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(os.environ['TEST_NVCC']).parent}:{os.environ['PATH']}")


def report_of(*words):
    command = [REWARP, "port", "--json", *words]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    return result.returncode, json.loads(result.stdout)


def write_project(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_errors_are_reported_at_the_lines_of_the_original(tmp_path):
    header = "__device__ int f(int a) {\n"
    header += '  asm("{ .reg .b32 t; add.s32 t, %0, 1; st.global.b32 [0], t; }" : "+r"(a));\n  return lacking(a);\n}\n'
    source = "#include <lib/f.cuh>\nint g(cudaDeviceProp p) {\n  return p.noSuchMember;\n}\n"
    files = {"src/a.cu": source, "include/lib/f.cuh": header, "src/b.cu": "#include <foreign.h>\n"}
    status, report = report_of(write_project(tmp_path / "project", files), "-o", tmp_path / "out")
    places = [(Path(each["file"]).name, each["line"], each["rule"]) for each in report["left"]]
    assert (status, places) == (1, [("f.cuh", 3, "compile"), ("a.cu", 3, "compile")])
    (hint,) = report["hints"]
    assert not report["checked"] and hint["rule"] == "unchecked" and "foreign.h was not found" in hint["message"]


def test_a_file_that_compiles_counts_as_checked_and_no_other_does(tmp_path):
    source = write_project(tmp_path, {"a.cu": "__global__ void k() { __syncthreads(); }\n"}) / "a.cu"
    assert execute(REWARP, "port", source, "--diff").stderr.endswith("Checked by compiling 1 file.\n")
    no_compiler = subprocess.run(
        [REWARP, "port", source, "--diff"], env={"PATH": "/x"}, capture_output=True, check=True
    )
    assert b"Not checked by compiling: " in no_compiler.stderr


def test_a_tree_for_both_vendors_is_verified_and_keeps_cudas_names(tmp_path):
    original, both = HERE / "projects/both", tmp_path / "both"
    assert report_of(original, "-o", both, "--dual", "--no-check")[0] == 0
    assert set((original / "main.cu").read_text().splitlines()) - set((both / "main.cu").read_text().splitlines()) == {
        "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700"
    }
    assert "hipMalloc" not in (both / "main.cu").read_text()
    # Now the original that nvcc builds is that tree itself, which a second port leaves as it is.
    status, report = report_of(
        both, "-o", tmp_path / "again", "--dual", "--verify", "--", "./app", "1", "with the name"
    )
    assert (status, report["files"], report["built"], report["verified"]) == (1, [], True, False)
    assert "line 2: 'on " in report["verdict"]
    for device, folder in [("cpu", "cuda"), ("sim", "gfx1100")]:
        program = tmp_path / "again/hip-build" / folder / "app"
        assert execute(REWARP, "run", "--device", device, "--", program).stdout == SUM


def test_the_habits_of_nvcc_and_gcc_are_kept(tmp_path):
    status, report = report_of(HERE / "projects/habits", "-o", tmp_path, "--verify", "--tolerance", "0")
    assert (status, report["verified"]) == (0, True), report["verdict"]
    lines = execute(REWARP, "run", "--device", "sim", "--", tmp_path / "habits").stdout.splitlines()
    # glibc's first two draws end in 83 and 86.
    assert lines[:2] == ["last errors: 1 1 0", "86 83 0"]
    assert {"own functions: 0 3 4 15 -5", "orders: 321 123", "maths: 4 1"} <= set(lines)


@pytest.mark.parametrize("words", [["--", "./app"], ["--ignore", "ms"], ["--build-arg", "all"], ["extra"]])
def test_options_that_would_do_nothing_are_refused(tmp_path, words):
    command = [REWARP, "port", HERE / "projects/both", "-o", tmp_path / "out", *words]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 2
    assert not (tmp_path / "out").exists()
