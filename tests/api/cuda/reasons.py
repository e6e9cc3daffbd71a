"""Checks that each function of the driver has a body, or else one of the three reasons that excuse it."""

import json
import sys
from pathlib import Path

reasons = json.loads(Path(sys.argv[1]).read_text())
kinds = ("graphics:", "another API:", "special hardware:")
unexcused = {name: reason for name, reason in reasons.items() if reason and not reason.startswith(kinds)}
assert len(reasons) > 700 and not unexcused, unexcused
