import itertools
import json
import shutil
import signal

import pytest
from conftest import REWARP, compile_c, execute, json_of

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
long syncfs(void) { return 0; }
"""


def snapshot(folder):
    def state(path):
        if path.is_symlink():
            return path.readlink()
        return None if path.is_dir() else (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)

    return {path.relative_to(folder): state(path) for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def killer(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("killer") / "killer.so", KILLER, "-shared", "-fPIC")


@pytest.fixture
def tool(folder, killer):
    """Runs an installation that has two small stand-ins for libraries."""
    for name in ("bin", "lib/rewarp"):
        (folder / name).mkdir(parents=True)
    for name in ("libcuda.so.1", "libcublas.so.13"):
        (folder / "lib/rewarp" / name).write_text(f"our {name}")
    program = shutil.copy(REWARP, folder / "bin")
    return lambda *words, kill_at=0: execute(program, *words, env={"LD_PRELOAD": killer, "KILL_AT": kill_at})


@pytest.fixture
def app(folder):
    path = folder / "应用 app"
    (path / "插件").mkdir(parents=True)
    (path / "libcublas.so.13.1").write_text("theirs")
    (path / "libcublas.so.13").symlink_to("libcublas.so.13.1")
    (path / "插件/libcublas.so.13").write_text("theirs too")
    (path / "插件/libcublas.so.13").chmod(0o555)
    return path


def test_round_trip(tool, app):
    before = snapshot(app)
    files = json_of(tool("stage", app, "--json"), "stage")["files"]
    assert {entry["path"]: entry["action"] for entry in files} == {
        "libcublas.so.13": "replaced",
        "libcuda.so.1": "added",
        "插件/libcublas.so.13": "replaced",
    }
    assert (app / "插件/libcublas.so.13").read_text() == (app / "libcublas.so.13").read_text() == "our libcublas.so.13"
    assert (app / "libcublas.so.13.1").read_text() == "theirs"
    assert "already staged" in tool("stage", app).stderr
    assert "already staged" in tool("stage", app.parent).stderr
    assert len(json_of(tool("unstage", app, "--json"), "unstage")["files"]) == 3
    assert snapshot(app) == before
    assert tool("unstage", app).stdout == "Nothing to do.\n"


@pytest.mark.parametrize("victim", ["stage", "unstage"])
def test_a_kill_at_any_step_loses_nothing(tool, app, victim):
    before = snapshot(app)
    for step in itertools.count(1):
        if victim == "unstage":
            assert tool("stage", app).returncode == 0
        status = tool(victim, app, kill_at=step).returncode
        assert tool("unstage", app).stderr == ""
        assert snapshot(app) == before
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert step > 6


@pytest.mark.parametrize("name", ["libcuda.so.1", "插件/libcublas.so.13", ".rewarp-stage/backup-2"])
def test_a_changed_file_stops_everything(tool, app, name):
    tool("stage", app)
    (app / name).unlink()
    (app / name).write_text("updated")
    staged = snapshot(app)
    result = tool("unstage", app)
    assert result.returncode == 1
    assert name in result.stderr
    assert snapshot(app) == staged


def test_backups_outlive_a_bad_manifest(tool, app):
    tool("stage", app)
    manifest = app / ".rewarp-stage/manifest.json"
    escape = {"files": [{"path": "../lib/rewarp/libcuda.so.1", "original": "absent", "staged": ""}]}
    for text, message in [("{", "damaged"), ("{}", "damaged"), (json.dumps(escape), "no library of that folder")]:
        manifest.write_text(text)
        assert message in tool("unstage", app).stderr
    manifest.unlink()
    assert "manifest is gone" in tool("unstage", app).stderr
    assert (app / ".rewarp-stage/backup-2").read_text() == "theirs too"


def test_missing_folder(tool, folder):
    result = tool("stage", folder / "none")
    assert (result.returncode, "cannot open the folder" in result.stderr) == (1, True)
