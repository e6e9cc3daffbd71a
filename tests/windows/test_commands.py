import json
import shutil
import zipfile

from conftest import DEPS, PROGRAMS, SOURCE

RUNTIME = [PROGRAMS / "runtime.exe", DEPS / "windows-cudart/cudart64_12.dll", PROGRAMS / "kernels.fatbin"]


def test_doctor_and_check(wine):
    assert json.loads(wine.rewarp("doctor", "--json").stdout)["last_passed"] == "computation"
    assert "set REWARP_CLANG=" in wine.rewarp("doctor", status=1, REWARP_CLANG="missing").stdout
    assert "not installed" in wine.rewarp("doctor", "--device", "amd", status=1).stdout
    probes = json.loads(wine.rewarp("check", "--json").stdout)["probes"]
    assert {"driver", "cublas", "cudnn", "cufft", "cusolver", "cusparse"} <= {
        probe["name"] for probe in probes if probe["passed"]
    }
    providers = {probe["name"]: probe["provider"] for probe in probes}
    assert "scipy_openblas.dll" in providers["cusolver"] and "oneDNN" in providers["cudnn"]


def test_nvidia_smi(wine):
    assert wine.rewarp("run", "--", "cmd", "/c", "nvidia-smi", "-L").stdout.startswith("GPU 0: ")


def test_the_wheel_holds_the_same_tree(wine, packages):
    with zipfile.ZipFile(next(packages.glob("*-win_amd64.whl"))) as wheel:
        names = wheel.namelist()
    shipped = [path for part in ("bin", "lib", "share") for path in (wine.root / part).rglob("*") if path.is_file()]
    assert {f"rewarp/{path.relative_to(wine.root)}" for path in shipped} | {"rewarp/__main__.py"} <= set(names)


def test_scan_and_precompile(wine, tmp_path):
    folder = tmp_path / "日本語 𠮷"
    folder.mkdir()
    shutil.copy(PROGRAMS / "kernels.fatbin", folder)
    shutil.copy(wine.root / "lib/rewarp/probes/cublas.exe", folder)
    assert json.loads(wine.rewarp("scan", folder, "--json").stdout)["verdict"] == "should-run"
    assert "2 of 2 kernels ready" in wine.rewarp("precompile", folder, "--target", "gfx1200").stdout


def test_trace_report_and_compare(wine, tmp_path):
    trace = tmp_path / "трасса"
    wine.rewarp("run", "--trace", trace, "--", *RUNTIME)
    assert "cuLaunchKernel" in (trace / "calls.txt").read_text()
    assert "sums" in wine.rewarp("trace", trace).stdout
    wine.rewarp("report", trace, "--output", tmp_path / "report.md")
    report = (tmp_path / "report.md").read_text()
    assert "Windows" in report and "Wine" in report
    wine.rewarp("compare", "--device", "cpu", "--device", "auto", "--runs", "1", "--", *RUNTIME)


def test_stage_and_unstage(wine, tmp_path):
    for probe in ("cublas", "cusolver"):
        shutil.copy(wine.root / f"lib/rewarp/probes/{probe}.exe", tmp_path)
    (tmp_path / "cublas64_13.dll").write_text("stands for NVIDIA's")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    wine.rewarp("stage", tmp_path)
    assert wine.run(tmp_path / "cublas.exe", REWARP_TIER="compile", REWARP_MATH="portable").stdout
    assert wine.run(tmp_path / "cusolver.exe").stdout  # It needs OpenBLAS.
    wine.rewarp("unstage", tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_port(wine, tmp_path):
    wine.rewarp("port", SOURCE.parents[1] / "examples/contrast", "-o", tmp_path / "ported")
    assert "hipMalloc" in "".join(path.read_text() for path in (tmp_path / "ported").glob("*.*"))
    edited = next((tmp_path / "ported").glob("*.cu"))
    edited.write_text("mine")
    wine.rewarp("port", SOURCE.parents[1] / "examples/contrast", "-o", tmp_path / "ported")
    assert edited.read_text() == "mine"
    shutil.copytree(SOURCE.parents[1] / "examples/contrast", tmp_path / "own")
    wine.rewarp("port", tmp_path / "own", "--in-place")
    assert list((tmp_path / "own").glob("*.prehip"))
