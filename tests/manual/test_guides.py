"""Runs the commands of each guide, in order, as a reader would paste them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"(<!-- Not run by the tests: .* -->\n)?```sh\n((?s:.*?))```")


def commands(guide):
    return "".join(block for excuse, block in BLOCK.findall(guide.read_text()) if not excuse)


GUIDES = [guide for guide in sorted(ROOT.glob("docs/guides/*.md")) if commands(guide)]


def test_the_guides_that_need_no_download_are_found():
    assert {"run-a-program", "tests-in-ci", "port-a-project", "find-a-failure"} <= {guide.stem for guide in GUIDES}


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_every_command_succeeds(guide, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    folders = [f"{os.environ[name]}/bin" for name in ("REWARP_TEST_BUILD", "TEST_TOOLKIT")]
    environment = {**os.environ, "PATH": os.pathsep.join([*folders, os.environ["PATH"]])}
    result = subprocess.run(["bash", "-exo", "pipefail", "-c", commands(guide)], cwd=tmp_path, env=environment)
    assert result.returncode == 0
