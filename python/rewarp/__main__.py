"""`python -m rewarp` is the `rewarp` command, with `enable` and `disable` for the virtual environment that it is in."""

from __future__ import annotations

import io
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from rewarp import become

# Python runs the lines of such a file that start with `import` whenever it starts.
HOOK = Path(sysconfig.get_path("purelib"), "rewarp-enabled.pth")
USAGE = """
For this Python environment:
  python -m rewarp enable [OPTION]...   Start its Python and notebook kernels as 'rewarp run OPTION...' would
  python -m rewarp disable              Stop doing so
"""
LAUNCHER = "rewarp.exe" if sys.platform == "win32" else "rewarp"
WRONG_USAGE = 2


def find_launcher() -> str:
    files = metadata.files("rewarp") or []
    return next(str(Path(file.locate()).resolve()) for file in files if file.parts[-2:] == ("bin", LAUNCHER))


def refuse(cause: str) -> int:
    print(f"rewarp: {cause}", file=sys.stderr)
    return WRONG_USAGE


def enable(options: list[str]) -> int:
    if sys.prefix == sys.base_prefix and not Path(sys.prefix, "conda-meta").is_dir():
        return refuse("enable is for a virtual or conda environment; elsewhere, use 'rewarp run -- python'")
    if not hasattr(sys, "orig_argv"):
        return refuse("enable needs Python 3.10 or later; use 'rewarp run -- python'")
    launcher = [find_launcher(), "run", *options, "--"]
    trial = subprocess.run([*launcher, sys.executable, "-c", "print('started')"], stdout=subprocess.PIPE, text=True)
    if trial.stdout != "started\n":
        return trial.returncode or refuse("enable takes only the options of 'rewarp run'")
    # pip does not know the file, so it must do no harm once Rewarp is uninstalled.
    HOOK.write_text(
        f"import os; os.path.exists({launcher[0]!a}) and __import__('rewarp').restart_under({launcher!a})\n"
    )
    print(f"Python in {sys.prefix} now runs CUDA through Rewarp. To undo that: python -m rewarp disable")
    return 0


def disable() -> int:
    HOOK.unlink(missing_ok=True)
    print(f"Python in {sys.prefix} now starts without Rewarp.")
    return 0


def main() -> int:
    # A pipe's encoding may lack the letters of a folder's name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    launcher = find_launcher()
    if arguments[:1] == ["enable"]:
        return enable(arguments[1:])
    if arguments[:1] == ["disable"]:
        return refuse("disable takes no arguments") if arguments[1:] else disable()
    if arguments in (["--help"], ["-h"]):
        status = subprocess.run([launcher, "--help"]).returncode
        print(USAGE, end="")
        return status
    become([launcher, *arguments])


if __name__ == "__main__":
    sys.exit(main())
