import os
import shutil
import signal
import subprocess

import pytest
from conftest import BUILD, REWARP, compile_c, execute, rewarp

LIBRARY = """
#include <dlfcn.h>
const char* who(void) { return WHO; }
const char* ask(const char* path) { return ((const char* (*)(void))dlsym(dlopen(path, RTLD_NOW), "who"))(); }
"""
LINKED = "#include <stdio.h>\nconst char* who(void);\nint main(void) { puts(who()); }"
OPENER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char** words) {
  void* library = dlopen(words[1], RTLD_NOW);
  if (!library) return puts("missing") < 0;
  puts(((const char* (*)(const char*))dlsym(library, count > 2 ? "ask" : "who"))(words[2]));
}
"""


def library(path, who):
    return compile_c(path, LIBRARY, "-shared", "-fPIC", f'-DWHO="{who}"', f"-Wl,-soname,{path.name}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A moved installation with stand-ins for our libraries, beside stand-ins for NVIDIA's."""
    root = tmp_path_factory.mktemp("站点 one")
    ours = root / "lib/rewarp"
    for name in ("libcuda.so.1", "libcublas.so.12", "libcublas.so.13", "libother.so.1"):
        library(ours / name, f"our {name}")
    for name in ("libcuda.so.1", "libcublas.so.11", "libcublas.so.12", "libcurand.so.10", "libother.so.1"):
        library(root / "vendor" / name, f"their {name}")
    (root / "vendor/libcublas.so").symlink_to("libcublas.so.12")
    (root / "bin").mkdir()
    shutil.copy(REWARP, root / "bin")
    for name in ("audit", "nodes"):
        shutil.copy(BUILD / f"lib/rewarp/librewarp-{name}.so", ours)
    rpath = f"-Wl,--disable-new-dtags,-rpath,{root}/vendor"
    compile_c(root / "linked", LINKED, root / "vendor/libcublas.so.12", rpath)
    compile_c(root / "opener", OPENER, rpath)
    return root


def under(site, *command):
    result = execute(site / "bin/rewarp", "run", "--", *command, cwd=site)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_redirection_beats_rpath(site):
    assert execute(site / "linked").stdout == "their libcublas.so.12\n"
    assert under(site, "./linked") == "our libcublas.so.12"


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("libcuda.so.1", "our libcuda.so.1"),
        ("libcuda.so", "our libcuda.so.1"),
        ("/usr/lib/libcuda.so.580.65.06", "our libcuda.so.1"),
        ("{}/vendor/libcublas.so.12", "our libcublas.so.12"),
        ("{}/vendor/libcublas.so.12.4.5.8", "our libcublas.so.12"),
        ("{}/vendor/libcublas.so", "our libcublas.so.12"),
        ("libcublas.so", "our libcublas.so.13"),
        ("libcublas.so.11", "their libcublas.so.11"),
        ("libcurand.so.10", "their libcurand.so.10"),
        ("libother.so.1", "their libother.so.1"),
        ("libcuda.so.1.bak", "missing"),
        ("libcudart.so.13.none", "missing"),
    ],
)
def test_dlopen(site, asked, served):
    assert under(site, "./opener", asked.format(site)) == served


def test_our_libraries_reach_the_real_driver_by_path_and_each_other_by_name(site):
    assert under(site, "./opener", "libcuda.so.1", site / "vendor/libcuda.so.1") == "their libcuda.so.1"
    assert under(site, "./opener", "libcublas.so.13", "libcuda.so.1") == "our libcuda.so.1"
    assert under(site, "./opener", "libother.so.1", site / "vendor/libcuda.so.1") == "our libcuda.so.1"


def test_children_are_followed(site):
    assert under(site, "sh", "-c", 'cd / && "$0" && true', site / "linked") == "our libcublas.so.12"


def test_audit_library_works_without_the_launcher(site):
    result = execute("./linked", cwd=site, env={"LD_AUDIT": "lib/rewarp/librewarp-audit.so"})
    assert result.stdout == "our libcublas.so.12\n"


def test_launcher_works_through_a_link(site, folder):
    (folder / "rewarp").symlink_to(site / "bin/rewarp")
    assert execute(folder / "rewarp", "run", site / "linked").stdout == "our libcublas.so.12\n"


GREEDY = '__thread char a[20000] __attribute__((tls_model("initial-exec"))); char* who(void) { return a; }'


def test_libraries_with_much_static_tls_load(folder):
    greedy = compile_c(folder / "libgreedy.so", GREEDY, "-shared", "-fPIC")
    result = rewarp("run", "--", "sh", "-c", '"$0" && true', compile_c(folder / "app", LINKED, greedy))
    assert (result.returncode, result.stderr) == (0, "")


def test_a_program_reaches_the_large_tls_of_its_library(folder):
    library = compile_c(folder / "liblarge.so", "__thread char large[20000] = {7};", "-shared", "-fPIC")
    program = compile_c(folder / "app", "extern __thread char large[]; int main(void) { return large[0]; }", library)
    assert rewarp("run", "--", program).returncode == 7


def test_making_room_for_tls_changes_nothing_that_a_program_sees(folder):
    compile_c(folder / "libgreedy.so", GREEDY, "-shared", "-fPIC")
    script = folder / "script"
    script.write_text('#!/bin/sh\nprintf "%s|" "$0" "$@" "$GLIBC_TUNABLES"; env | grep -c TUNABLES\n')
    script.chmod(0o755)
    variables = ["LD_PRELOAD=./libgreedy.so", "GLIBC_TUNABLES=glibc.malloc.arena_max=2"]
    result = rewarp("run", "--", "env", *variables, script, "a b", "", cwd=folder)
    assert (result.stdout, result.stderr) == (f"{script}|a b||glibc.malloc.arena_max=2|1\n", "")


def test_streams_status_and_signals_are_the_programs_own():
    result = rewarp("run", "--", "sh", "-c", "cat; echo e >&2; exit 7", stdin="in")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in", "e\n")
    assert rewarp("run", "--", "sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_pass_untouched(separator):
    words = ["--device", "[a,b]", "", "--", "-h", "x y", "程序"]
    result = rewarp("run", "--log", "warn", *separator, "printf", "%s\n", *words)
    assert result.stdout.splitlines() == words


def test_options_become_variables_and_win_over_them(folder):
    options = ["--device", "cpu", "--cc=7.5", "--cache-dir", "c", "--tier", "interpret"]
    result = rewarp("run", *options, "--", "env", cwd=folder, env={"REWARP_DEVICE": "bad", "REWARP_LOG": "quiet"})
    expected = ["DEVICE=cpu", "CC=7.5", f"CACHE_DIR={folder}/c", "TIER=interpret", "LOG=quiet"]
    assert {f"REWARP_{entry}" for entry in expected} <= set(result.stdout.splitlines())


def test_nested_launchers_keep_the_users_tunables_and_add_nothing_twice():
    inner = [REWARP, "run", "printenv", "LD_AUDIT", "GLIBC_TUNABLES"]
    audit, tunables = rewarp("run", *inner, env={"GLIBC_TUNABLES": "glibc.malloc.arena_max=2"}).stdout.splitlines()
    assert audit == str(BUILD / "lib/rewarp/librewarp-audit.so")
    assert tunables == "glibc.malloc.arena_max=2"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "subcommand is required"),
        (["fly"], 2, "no command 'fly'"),
        (["run"], 2, "name the program"),
        (["run", "--device"], 2, "--device"),
        (["run", "--fast", "--", "true"], 2, "--fast"),
        (["run", "--device", "cpu:1", "--", "true"], 2, "--device must be auto, cpu"),
        (["doctor", "--device", "native"], 2, "only with run and compare"),
        (["run", "--cc", "86", "--", "true"], 2, "such as 8.6"),
        (["run", "--", "no-such-program"], 127, "cannot run no-such-program"),
        (["run", "--", "/etc/passwd"], 126, "Permission denied"),
    ],
)
def test_mistakes_are_named(words, status, message):
    result = rewarp(*words)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_bad_variable_is_named():
    assert "REWARP_TIER must be" in rewarp("run", "true", env={"REWARP_TIER": "fast"}).stderr


def test_incomplete_installation_is_named(folder):
    (folder / "bin").mkdir()
    result = execute(shutil.copy(REWARP, folder / "bin"), "run", "true")
    assert result.returncode == 1
    assert "librewarp-audit.so is missing" in result.stderr


def test_a_program_that_looks_for_the_drivers_file_finds_it():
    script = 'IFS=:; for folder in $LD_LIBRARY_PATH; do ls "$folder/libcuda.so.1" || echo "$folder"; done'
    found = rewarp("run", "--", "sh", "-c", script, env={"LD_LIBRARY_PATH": "/own"}).stdout.splitlines()
    assert found == [str(BUILD / "lib/rewarp/libcuda.so.1"), "/own"]


def test_a_long_wait_for_the_compiler_shows_on_a_terminal_only(tmp_path):
    slow = tmp_path / "clang-22"
    slow.write_text(f'#!/bin/sh\nsleep 2.5\nexec {shutil.which("clang-22") or shutil.which("clang")} "$@"\n')
    slow.chmod(0o755)
    command = [REWARP, "run", "--device=cpu", "--tier=compile", "--", BUILD / "examples/vector_add"]
    environment = os.environ | {"REWARP_CLANG": str(slow), "REWARP_CACHE_DIR": str(tmp_path), "REWARP_CACHE_SIZE": "0"}
    assert subprocess.run(command, env=environment, capture_output=True, check=True).stderr == b""
    screen, terminal = os.openpty()
    subprocess.run(command, env=environment, stderr=terminal, check=True)
    os.close(terminal)
    assert b"rewarp: compiling kernel 1 (" in os.read(screen, 1000)
    os.close(screen)
