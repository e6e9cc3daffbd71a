import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("REWARP_TEST_BUILD", ROOT / "build")).resolve()
REWARP = BUILD / "bin/rewarp"
VECTOR_ADD = BUILD / "examples/vector_add"
PROGRAMS = BUILD / "tests/programs"


# Kills the process just before its Nth change to the file system.
KILLER = """
#define _GNU_SOURCE
#include <dlfcn.h>
int raise(int);
#include <stdlib.h>
static int calls;
#define STEP(name) long name(long a, long b, long c, long d) { \\
  if (++calls == atoi(getenv("KILL_AT"))) raise(9); \\
  return ((long (*)(long, long, long, long))dlsym(RTLD_NEXT, #name))(a, b, c, d); }
STEP(rename) STEP(mkdir) STEP(remove) STEP(unlink) STEP(unlinkat) STEP(fchmod) STEP(sendfile) STEP(write)
STEP(symlink) STEP(chmod)
long syncfs(void) { return 0; }
long fsync(void) { return 0; }
__attribute__((constructor)) static void spare_children(void) { unsetenv("LD_PRELOAD"); }
"""


def execute(*command, env=None, cwd=None, stdin="", umask=0o022):
    """Runs a command without the settings of whoever runs the tests."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("REWARP_")}
    clean["REWARP_CACHE_DIR"] = str(BUILD / "tests/cache")
    variables = {name: str(value) for name, value in (clean | (env or {})).items()}
    words = [str(word) for word in command]
    return subprocess.run(
        words,
        env=variables,
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        umask=umask,
        timeout=300,
        check=False,
    )


def rewarp(*arguments, **options):
    """Checking a port by compiling it takes a second for each file, and is tested in tests/tools/port."""
    if arguments[:1] == ("port",):
        arguments = ("port", "--no-check", *arguments[1:])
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


def unprivileged():
    """The words before a command that must not be able to read everything, as root can."""
    return ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def mode_of(path):
    return path.stat().st_mode & 0o777


def snapshot(folder):
    def state(path):
        if path.is_symlink():
            return path.readlink()
        return None if path.is_dir() else (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)

    return {path.relative_to(folder): state(path) for path in folder.rglob("*")}


@pytest.fixture(scope="session")
def killer(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("killer") / "killer.so", KILLER, "-shared", "-fPIC")


@pytest.fixture
def tool(folder, killer):
    """Runs an installation that has two small stand-ins for libraries, and can kill it half-way."""
    (folder / "bin").mkdir()
    for name in ("libcuda.so.1", "libcublas.so.13"):
        write(folder / "lib/rewarp" / name, f"our {name}")
    shutil.copy(BUILD / "lib/rewarp/librewarp-audit.so", folder / "lib/rewarp")
    program = shutil.copy(REWARP, folder / "bin")
    return lambda *words, kill_at=0: execute(program, *words, env={"LD_PRELOAD": killer, "KILL_AT": kill_at})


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
