import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("REWARP_TEST_BUILD", ROOT / "build")).resolve()
REWARP = BUILD / "bin/rewarp"
VECTOR_ADD = BUILD / "examples/vector_add"
PROGRAMS = BUILD / "tests/programs"


def execute(*command, env=None, cwd=None, stdin=""):
    """Runs a command without the settings of whoever runs the tests."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("REWARP_")}
    clean["REWARP_CACHE_DIR"] = str(BUILD / "tests/cache")
    variables = {name: str(value) for name, value in (clean | (env or {})).items()}
    words = [str(word) for word in command]
    return subprocess.run(
        words, env=variables, cwd=cwd, input=stdin, capture_output=True, text=True, timeout=300, check=False
    )


def rewarp(*arguments, **options):
    return execute(REWARP, *arguments, **options)


def compile_c(output, source, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    result = execute("cc", "-x", "c", "-", "-x", "none", "-o", output, *flags, stdin=source)
    assert result.returncode == 0, result.stderr
    return output


@pytest.fixture
def folder(tmp_path):
    """A folder whose name breaks careless quoting and encoding."""
    path = tmp_path / "my 程序 folder"
    path.mkdir()
    return path


def json_of(result, name, status=0):
    assert result.returncode == status, result.stdout + result.stderr
    document = json.loads(result.stdout)
    assert (document["schema"], document["version"]) == (f"rewarp.{name}", 1)
    return document


@pytest.fixture
def installation(folder):
    """A copy of the built product that a test may damage."""
    prefix = folder / "prefix"
    result = execute("cmake", "--install", BUILD, "--prefix", prefix)
    assert result.returncode == 0, result.stderr
    return prefix


def compile_ptx_loader(output, width=1, height=1):
    """A program that loads the PTX file in its first argument, and launches its kernel `k`."""
    source = """
    int cuInit(int), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*), cuModuleLoad(void**, char*);
    int cuModuleGetFunction(void**, void*, char*), cuCtxSynchronize(void);
    int cuLaunchKernel(void*, int, int, int, int, int, int, int, void*, void*, void*);
    int main(int count, char** words) {
      void *context, *module, *kernel;
      return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
             cuModuleLoad(&module, words[1]) || cuModuleGetFunction(&kernel, module, "k") ||
             cuLaunchKernel(kernel, 1, 1, 1, WIDTH, HEIGHT, 1, 0, 0, 0, 0) || cuCtxSynchronize();
    }"""
    return compile_c(output, source, f"-DWIDTH={width}", f"-DHEIGHT={height}", BUILD / "lib/rewarp/libcuda.so.1")


def ptx_text(**bodies):
    kernels = "".join(f".visible .entry {name}() {{\n{body}\nret;\n}}\n" for name, body in bodies.items())
    return ".version 7.0\n.target sm_75\n.address_size 64\n" + kernels
