"""Runs PyTorch's own operator samples (op_db: float32, forward) on its CUDA device, and compares them with the CPU.

Arguments choose operators by the start of their names. An error can be sticky, so a worker process ends after the
operator that raised one, and the next worker goes on from there.
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

# These draw from each device's own generator, or return memory that nothing has written.
UNCOMPARABLE = ("rand", "normal", "uniform", "bernoulli", "multinomial", "cauchy", "exponential", "geometric")
UNCOMPARABLE_PARTS = ("empty", "dropout", "log_normal", "rrelu", "fractional_max_pool", "_lowrank")
REQUIRED_SHARE = 0.95


def name_of(operator: Any) -> str:
    return str(operator.full_name)


def chosen(wanted: list[str]) -> Iterator[Any]:
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    for operator in sorted(op_db, key=name_of):
        name = name_of(operator)
        comparable = not name.startswith(UNCOMPARABLE) and not any(part in name for part in UNCOMPARABLE_PARTS)
        on_both = all(torch.float32 in operator.supported_dtypes(device) for device in ("cpu", "cuda"))
        cuda_only = name.startswith("jiterator")
        if comparable and on_both and not cuda_only and name.startswith(tuple(wanted) or ""):
            yield operator


def difference(operator: Any, sample: Any) -> str | None:
    import torch

    host = sample.transform(lambda value: value.to("cpu", copy=True) if isinstance(value, torch.Tensor) else value)
    if "device" in host.kwargs:
        host.kwargs["device"] = "cpu"
    # Some samples remove what a decomposition leaves open, such as the signs of its vectors.
    expected, got = (x.output_process_fn_grad(operator(x.input, *x.args, **x.kwargs)) for x in (host, sample))
    try:
        torch.testing.assert_close(got, expected, rtol=1e-3, atol=1e-3, equal_nan=True, check_device=False)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def work(after: str, wanted: list[str]) -> None:
    """Prints a line before each operator and a line after it."""
    import torch

    warnings.simplefilter("ignore")
    for operator in (x for x in chosen(wanted) if name_of(x) > after):
        print(json.dumps({"name": name_of(operator)}), flush=True)
        start, problems = time.monotonic(), []
        count = len(list(operator.sample_inputs("cpu", torch.float32)))
        try:
            for sample in operator.sample_inputs("cuda", torch.float32):
                try:
                    problems.append(difference(operator, sample))
                except (RuntimeError, TypeError, ValueError) as error:
                    problems.append(" ".join(str(error).split()))
                torch.cuda.synchronize()
            count = len(problems)
        except RuntimeError as error:
            problems.append(" ".join(str(error).split()))
        result = {"samples": count, "matched": problems.count(None), "problem": next(filter(None, problems), "")}
        print(json.dumps({**result, "seconds": time.monotonic() - start}), flush=True)
        torch.cuda.synchronize()


def main(wanted: list[str]) -> int:
    name, samples, matched, operators, failures = "", 0, 0, 0, 0
    while True:
        first, running = name, False
        command = [sys.executable, __file__, "--after", name, *wanted]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            for line in (json.loads(text) for text in worker.stdout or [] if text.startswith("{")):
                running = "name" in line
                if running:
                    name, operators = line["name"], operators + 1
                    continue
                samples, matched = samples + line["samples"], matched + line["matched"]
                failures += bool(line["problem"])
                figures = f"{line['matched']} of {line['samples']}, {line['seconds']:.1f} s"
                print(f"{'FAILED' if line['problem'] else 'ok'} {name} ({figures}) {line['problem'][:300]}", flush=True)
        if running:
            print(f"FAILED {name}: the process ended with status {worker.returncode}", flush=True)
            return 1
        if worker.returncode == 0 or name == first:
            break
    print(f"{matched} of {samples} samples match, and all those of {operators - failures} of {operators} operators")
    return 0 if worker.returncode == 0 and matched >= REQUIRED_SHARE * samples > 0 else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--after"]:
        work(sys.argv[2], sys.argv[3:])
    else:
        sys.exit(main(sys.argv[1:]))
