"""Named checks, each reported on one line."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn


def passes(name: str, check: Callable[[], None]) -> bool:
    start = time.monotonic()
    try:
        check()
    except Exception as error:  # Each framework has error types of its own.
        print(f"FAILED {name}: {type(error).__name__}: {str(error)[:600]}", flush=True)
        return False
    print(f"ok {name} ({time.monotonic() - start:.1f} s)", flush=True)
    return True


def run_checks(checks: Mapping[str, Callable[[], None]], wanted: Sequence[str]) -> NoReturn:
    """Runs those whose name starts with a wanted one, or all, and exits."""
    outcomes = [passes(name, check) for name, check in checks.items() if name.startswith(tuple(wanted) or "")]
    sys.exit(0 if outcomes and all(outcomes) else 1)
