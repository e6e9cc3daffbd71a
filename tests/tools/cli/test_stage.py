import itertools
import json
import shlex
import signal

import pytest
from conftest import json_of, snapshot, write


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
    assert step > 5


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


def test_a_stage_that_was_cut_off_can_be_run_again(tool, app):
    before = snapshot(app)
    for step in itertools.count(1):
        status = tool("stage", app, kill_at=step).returncode
        assert tool("stage", app).returncode == (1 if status == 0 else 0)
        assert (app / "插件/libcublas.so.13").read_text() == "our libcublas.so.13"
        assert tool("unstage", app).returncode == 0
        assert snapshot(app) == before
        if status == 0:
            break


def test_the_original_follows_a_folder_that_an_update_has_renamed(tool, app):
    tool("stage", app)
    (app / "插件").rename(app / "1.1")
    assert tool("unstage", app).returncode == 0
    assert (app / "1.1/libcublas.so.13").read_text() == "theirs too"
    assert not (app / "插件").exists()


def test_a_copy_of_our_library_is_never_called_restored(tool, app):
    tool("stage", app)
    write(app / "1.1/libcublas.so.13", "our libcublas.so.13")
    staged = snapshot(app)
    result = tool("unstage", app)
    assert result.returncode == 1 and "1.1/libcublas.so.13 is Rewarp's library" in result.stderr
    assert snapshot(app) == staged


@pytest.mark.parametrize("update", ["replaces", "removes"])
def test_the_advice_after_an_update_puts_no_old_library_back(tool, app, update):
    library = app / "插件/libcublas.so.13"
    tool("stage", app)
    library.unlink()
    if update == "replaces":
        library.write_text("newer")
    advice = tool("unstage", app).stderr.partition("run rewarp ")[2]
    assert tool(*shlex.split(advice)).returncode == 0
    assert library.read_text() == "newer" if update == "replaces" else not library.exists()
    assert (app / "libcublas.so.13").read_text() == "theirs" and not (app / "libcuda.so.1").exists()
    assert [path.read_text() for path in (app / ".rewarp-old").iterdir()] == ["theirs too"]


def test_libraries_behind_a_link_are_named_and_left_alone(tool, app, folder):
    theirs = write(folder / "shared/libcublas.so.13", "theirs")
    (app / "lib").symlink_to(folder / "shared")
    files = json_of(tool("stage", app, "--json"), "stage", 1)["files"]
    assert (files[0]["path"], files[0]["action"], theirs.read_text()) == ("lib", "skipped", "theirs")


def test_a_file_of_the_users_among_the_backups_stays(tool, app):
    tool("stage", app)
    notes = write(app / ".rewarp-stage/notes.txt", "mine")
    assert tool("unstage", app).returncode == tool("stage", app).returncode == 0
    assert notes.read_text() == "mine"


def test_a_folder_that_release_0_1_staged(tool, folder):
    cublas, cuda = "file:c96aa1de3c01a8d4b303390056b914d4", "file:f655de110894913873d639def5a4c161"
    files = [
        {"original": "absent", "path": "libcublas.so.13", "staged": cublas},
        {"original": "absent", "path": "libcuda.so.1", "staged": cuda},
        {"original": "file:1bedaec08895f2a21e1950d0562fa5eb", "path": "plug/libcublas.so.13", "staged": cublas},
    ]
    app = folder / "app"
    manifest = {"schema": "rewarp.stage-manifest", "version": 1, "files": files}
    write(app / ".rewarp-stage/manifest.json", json.dumps(manifest))
    write(app / ".rewarp-stage/backup-2", "theirs")
    for file in files:
        write(app / file["path"], "our " + file["path"].removeprefix("plug/"))
    assert tool("unstage", app).returncode == 0
    assert sorted(map(str, snapshot(app))) == ["plug", "plug/libcublas.so.13"]
    assert (app / "plug/libcublas.so.13").read_text() == "theirs"
