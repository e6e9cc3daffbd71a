import re
import sys

import pytest
from conftest import BUILD, ROOT, execute


def succeed(*command, **options):
    result = execute(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    out = tmp_path_factory.mktemp("packages")
    succeed(sys.executable, ROOT / "scripts/package.py", "--build", BUILD, "--output", out, "--compression=0")
    assert succeed("sha256sum", "--check", "SHA256SUMS", cwd=out).count("OK") == 3
    return out


def unpack_archive(package, folder):
    succeed("tar", "-xf", package, "--strip-components=1", "-C", folder)
    return folder


def unpack_deb(package, folder):
    assert "clang-19" in succeed("dpkg-deb", "--field", package, "Depends")
    succeed("dpkg-deb", "--extract", package, folder)
    return folder / "usr"


def unpack_wheel(package, folder):
    succeed(sys.executable, "-m", "pip", "install", "--no-index", "--ignore-installed", "--prefix", folder, package)
    return next(folder.rglob("bin/rewarp")).parents[1]


@pytest.mark.parametrize(("suffix", "unpack"), [("gz", unpack_archive), ("deb", unpack_deb), ("whl", unpack_wheel)])
def test_a_package_works_by_itself(packages, folder, suffix, unpack):
    prefix = unpack(next(packages.glob(f"*.{suffix}")), folder)
    tool = prefix / "bin/rewarp"
    # Debian's package uses Debian's compiler and libraries.
    variables = {} if suffix == "deb" else {"PATH": "/nowhere"}
    demo = [tool, "run", "--device=cpu", "--tier=compile", BUILD / "examples/edges", folder / "edges.png", "40"]
    assert "25600 pixels checked, 0 wrong" in succeed(*demo, env=variables)
    report = succeed(tool, "check", "--device=cpu", env=variables)
    assert ("carried/libscipy_openblas" in report) == (suffix != "deb") and "oneDNN" in report
    for stand_in in ("hipify-perl", "hipify-clang"):
        assert succeed(prefix / "lib/rewarp/hipify" / stand_in, "--version").startswith(stand_in)
    for path in [tool, *(prefix / "lib/rewarp").rglob("*")]:
        assert path.is_dir() or str(BUILD).encode() + b"/lib" not in path.read_bytes()


def test_nothing_is_called_that_glibc_2_28_lacks():
    """Packages are built for it. These only got a new version or a new library later, or the C++ library chose them."""
    older = re.compile(r"_|dl|pthread_|shm_|[fl]?stat(64|at)?@|(exp|log|pow|hypot)2?f?@")
    binaries = [
        path for path in (BUILD / "lib/rewarp").rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"
    ]
    imports = succeed("nm", "-D", "--undefined-only", BUILD / "bin/rewarp", *binaries)
    recent = re.findall(r"\S+@GLIBC_2\.(?:29|[3-9]\d)\b", imports)
    assert len(imports) > 1000 and [name for name in recent if not older.match(name)] == []


def test_what_is_carried_has_its_licence_and_serves_a_staged_copy(packages, folder):
    prefix, app = unpack_archive(next(packages.glob("*.gz")), folder), folder / "app"
    carried = prefix / "lib/rewarp/carried"
    assert {path.name for path in (carried / "licenses").iterdir()} == {"libgomp", "onednn", "openblas", "zig"}
    newest = re.findall(r"kNewestTestedCompiler = (\d+)", (ROOT / "src/compiler/codegen/compiler_choice.h").read_text())
    assert succeed(carried / "zig", "clang", "-dumpversion").startswith(f"{newest[0]}.")
    (app / "deep").mkdir(parents=True)
    (app / "deep/libcuda.so.1").write_text("stands for NVIDIA's")
    succeed(prefix / "bin/rewarp", "stage", app)
    variables = {"PATH": "/nowhere", "LD_LIBRARY_PATH": app / "deep", "REWARP_DEVICE": "cpu", "REWARP_TIER": "compile"}
    assert "0 wrong" in succeed(BUILD / "examples/vector_add", env=variables | {"REWARP_CACHE_DIR": folder / "cache"})


def test_an_environment_is_switched_on_and_off(packages, folder):
    python = folder / "my énv/bin/python"
    succeed(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    pip = [sys.executable, "-m", "pip", "--python", python]
    succeed(*pip, "install", "--no-index", next(packages.glob("*.whl")))
    assert succeed(python, "-m", "rewarp", "--version") == succeed(BUILD / "bin/rewarp", "--version")
    show = [python, "-c", "import os, sys; print(os.environ.get('REWARP_TIER'), sys.argv[1:])", "a b"]

    assert execute(python, "-m", "rewarp", "enable", "--tier", "fast").returncode == 2
    assert succeed(*show) == "None ['a b']\n"
    succeed(python, "-m", "rewarp", "enable", "--device", "cpu", "--tier", "interpret")
    assert succeed(*show) == "interpret ['a b']\n"
    assert succeed(python, "-c", "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))") == "0\n"
    assert succeed(python, "-m", "rewarp", "run", "--device", "native", "--", *show) == "None ['a b']\n"
    succeed(python, "-m", "rewarp", "disable", env={"PYTHONIOENCODING": "ascii"})
    assert succeed(*show) == "None ['a b']\n"

    succeed(python, "-m", "rewarp", "enable", "--tier", "interpret")
    succeed(*pip, "uninstall", "--yes", "rewarp")
    after = execute(*show)
    assert (after.stdout, after.stderr) == ("None ['a b']\n", "")
