import re

import pytest
from conftest import REWARP, ROOT, execute, rewarp

COMMANDS = re.findall(r"^  (\w+)  ", rewarp("--help").stdout.partition("Subcommands:")[2], re.MULTILINE)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_examples_and_documented_options(command):
    text = rewarp(command, "--help").stdout
    assert f"rewarp {command}" in text.partition("Examples:")[2]
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    for option in set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE)):
        assert option in manual


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("unst", "unstage"),
        ("run --dev", "--device"),
        ("run --device c", "cpu"),
        ("cache p", "prune"),
        ("run -- app --dev", ""),
    ],
)
def test_bash_completion(line, offered):
    script = 'source <("$0" completion bash); COMP_WORDS=(rewarp "$@"); COMP_CWORD=$#; _rewarp; echo "${COMPREPLY[*]}"'
    assert execute("bash", "-c", script, REWARP, *line.split()).stdout == offered + "\n"
