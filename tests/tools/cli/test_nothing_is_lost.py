"""Random trees go through random commands and edits, some of them killed half-way.

After every command, all that the user wrote is still there, and nothing outside the command's folder has changed.
REWARP_TEST_SEEDS says how many sequences to try.
"""

import os
import random
import shutil
from pathlib import Path

import pytest
from conftest import snapshot

NAMES = ["a.cu", "b.cuh", "sub", "程序 1.cu", "new\nline.cu", "100%\ttab", "-x", "Makefile", "libcublas.so.13", "obj"]
NAMES += ["a.cu.prehip", "rewarp_hip.h", "summary.txt", "calls.jsonl", "modules", "run.json", "hip-build"]
CODE = ["auto a = cudaSuccess;\n", "int w = warpSize;\n", "int v = CUDA_VERSION;\n", ""]
FOLDERS = ["src", "out", "app", "trace", "elsewhere"]


class World:
    def __init__(self, root, tool, seed):
        self.root, self.tool, self.random = root, tool, random.Random(seed)
        self.count = 0
        for name in FOLDERS:
            (root / name).mkdir(parents=True)

    def entries(self, folder):
        paths = [path for path in (self.root / folder).rglob("*") if ".rewarp-" not in str(path)]
        return sorted(paths)

    def fresh_text(self, folder):
        """Each text is marked with where the user wrote it, so that a copy elsewhere does not pass for it."""
        self.count += 1
        return f"// {folder} {self.count};\n{self.random.choice(CODE)}"

    def edit(self, folder):
        """One change by the user."""
        entries = self.entries(folder)
        parents = [self.root / folder, *(path for path in entries if path.is_dir() and not path.is_symlink())]
        new = self.random.choice(parents) / self.random.choice(NAMES)
        old = self.random.choice(entries) if entries else new
        action = self.random.choice(["file", "file", "file", "folder", "link", "append", "rename", "remove", "mode"])
        is_free, is_file = not os.path.lexists(new), old.is_file() and not old.is_symlink()
        if action == "file" and is_free:
            new.write_text(self.fresh_text(folder))
        elif action == "folder" and is_free:
            new.mkdir(self.random.choice([0o700, 0o755]))
        elif action == "link" and is_free:
            other = self.random.choice(FOLDERS)
            target = self.random.choice([self.root / other, self.root / other / "nowhere", *self.entries(other)])
            new.symlink_to(self.random.choice([target, os.path.relpath(target, new.parent)]))
        elif action == "append" and is_file:
            with open(old, "a") as file:
                file.write(self.fresh_text(folder))
        elif action == "rename" and is_free and entries and old not in new.parents:
            old.rename(new)
        elif action == "remove" and entries:
            old.unlink() if is_file or old.is_symlink() else shutil.rmtree(old)
        elif action == "mode" and is_file:
            old.chmod(self.random.choice([0o600, 0o640, 0o755]))

    def command(self):
        """Its words, and the only folder that it may change."""
        source, out = self.root / "src", self.root / "out"
        single = self.random.choice([path for path in self.entries("src") if path.suffix == ".cu"] or [source])
        return self.random.choice(
            [
                (["port", source, "-o", out, "--no-check"], "out"),
                (["port", source, "-o", out, "--no-check"], "out"),
                (["port", single, "-o", out, "--no-check"], "out"),
                (["port", source, "--in-place", "--no-check"], "src"),
                (["stage", self.root / "app"], "app"),
                (["unstage", self.root / "app"], "app"),
                (["unstage", self.root / "app", "--keep-changes"], "app"),
                (["run", "--trace", self.root / "trace", "true"], "trace"),
                (["trace", self.root / "trace"], "trace"),
            ]
        )

    def users_texts(self, state, folder, copies):
        """The contents of the folder's files that the user has written to, and no command since."""
        texts = {value[0] for path, value in state.items() if path.parts[0] == folder and isinstance(value, tuple)}
        return {text for text in texts if f"// {folder} ".encode() in text} - copies

    def run(self, seen):
        words, folder = self.command()
        before = snapshot(self.root)
        kill_at = self.random.choice([0, 0, self.random.randrange(1, 30)])
        result = self.tool(*words, kill_at=kill_at)
        after = snapshot(self.root)
        assert result.returncode in (0, 1, -9) and "internal error" not in result.stderr, (words, result.stderr)

        def outside(state):
            return {path: value for path, value in state.items() if path.parts[0] != folder}

        assert outside(after) == outside(before), words
        old, new = (self.users_texts(state, folder, seen) for state in (before, after))
        # The support header is extended, and keeps what it had.
        kept = self.users_texts(after, folder, set())
        assert all(any(text.startswith(each) for text in kept) for each in old), (words, old - new)
        seen |= new - old
        if result.returncode == -9 and words[0] == "port":
            self.check_rerun(words)

    def check_rerun(self, words):
        """A run that was killed can be run again, and leaves nothing half-written."""
        self.tool(*words)
        once = snapshot(self.root)
        self.tool(*words)
        changed = {path for path, value in snapshot(self.root).items() if once.get(path, "absent") != value}
        assert changed <= {Path("out/.rewarp-port")}, words
        assert not [path for path in once if path.parts[0] == "out" and path.name.startswith(".rewarp-new")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("REWARP_TEST_SEEDS", "25"))))
def test_nothing_is_lost(tool, folder, seed):
    world = World(folder / "world", tool, seed)
    for _ in range(50):
        world.edit(world.random.choice(["src", "src", "src", "app", "elsewhere"]))
    made_by_commands = set()
    for _ in range(30):
        for _ in range(world.random.randrange(4)):
            world.edit(world.random.choice(FOLDERS))
        world.run(made_by_commands)
