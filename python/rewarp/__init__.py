"""Rewarp runs CUDA programs on AMD GPUs or the CPU. For its commands, see `python -m rewarp --help`."""

from __future__ import annotations

import os
import sys
from typing import NoReturn


def become(command: list[str]) -> NoReturn:
    if sys.platform != "win32":
        os.execv(command[0], command)
    # On Windows a process cannot be replaced. Ctrl-C reaches the child too, and is its to deal with.
    import signal
    import subprocess

    signal.signal(signal.SIGINT, lambda *_: None)
    status = subprocess.call(command, close_fds=False)
    os._exit(status - 2**32 if status >= 2**31 else status)


def is_interpreter() -> bool:
    """Whether this process is Python, and not another program that embeds it."""
    if sys.platform == "win32":
        import _winapi

        return os.path.basename(_winapi.GetModuleFileName(0)).lower() in ("python.exe", "pythonw.exe")
    return os.path.realpath("/proc/self/exe") == os.path.realpath(sys.executable)


def restart_under(launcher: list[str]) -> None:
    """Replaces this Python, which is just starting, by the same one under the launcher.

    Libraries can be redirected only from the start of a process, so importing a module could not do it.
    """
    is_launched = "librewarp-audit.so" in os.environ.get("LD_AUDIT", "") or "REWARP_REDIRECT" in os.environ
    # `disable` must work whatever is wrong with the launcher's options.
    is_exempt = "REWARP_NATIVE" in os.environ or sys.orig_argv[1:3] == ["-m", "rewarp"]
    if not is_launched and not is_exempt and is_interpreter():
        become([*launcher, sys.executable, *sys.orig_argv[1:]])
