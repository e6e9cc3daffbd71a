"""Unpacks the zip into a folder with an awkward name, and runs its programs under Wine."""

from __future__ import annotations

import os
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent
DEPS = (SOURCE.parents[1] / ".deps").resolve()
BUILD = Path(os.environ.get("REWARP_TEST_BUILD", "build-windows")).resolve()
PROGRAMS = BUILD / "tests/windows"
WINE = DEPS / "wine/usr/lib/wine"


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


@dataclass
class Wine:
    root: Path
    environment: dict[str, str]

    def run(self, *command: str | Path, status: int | None = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        words = [windows_path(word) if isinstance(word, Path) else word for word in command]
        result = subprocess.run(
            [WINE / "wine64", *words],
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1800,
        )
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

    def rewarp(self, *words: str | Path, status: int | None = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        return self.run(self.root / "bin/rewarp.exe", *words, status=status, **variables)

    def library(self, name: str) -> str:
        return windows_path(self.root / "lib/rewarp" / name)


@pytest.fixture(scope="session")
def packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    out, script = tmp_path_factory.mktemp("packages"), SOURCE.parents[1] / "scripts/package.py"
    subprocess.run([sys.executable, script, "--build", BUILD, "--output", out, "--compression=0"], check=True)
    return out


@pytest.fixture(scope="session")
def wine(packages: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Wine]:
    folder = tmp_path_factory.mktemp("zip") / "José's programs"
    (archive,) = packages.glob("rewarp-*-windows.zip")
    with zipfile.ZipFile(archive) as content:
        content.extractall(folder)
    root = folder / archive.stem
    environment = {
        "PATH": "/usr/bin:/bin",
        "HOME": str(root),
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(BUILD / "wine"),
        "WINESERVER": str(WINE / "wineserver64"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
        "REWARP_CACHE_DIR": windows_path(root / "cache"),
        "REWARP_DEVICE": "cpu",
    }
    (BUILD / "wine").mkdir(exist_ok=True)
    # Wine's own processes start here, so that they hold no test's pipes.
    for command in ([WINE / "wineserver64", "--persistent=120"], [WINE / "wine64", "wineboot"]):
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    yield Wine(root, environment)
    subprocess.run([WINE / "wineserver64", "--kill"], env=environment)
