"""Runs every case twice on NVIDIA's libraries, and stores what both runs agree on."""

import shutil
import subprocess
from collections import Counter, defaultdict

from . import answers, workers
from .observations import Invariant, Status


def device_name():
    if not shutil.which("nvidia-smi"):
        return "unknown"
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.run(query, stdout=subprocess.PIPE, text=True).stdout.strip()


def agreed(first, second, remarks):
    """The answer of a case that was run twice, or None. Counts in `remarks` what its author should know."""
    if first.accident or second.accident:
        remarks[f"left out: {(first.accident or second.accident).strip()}"] += 1
        return None
    if first.checksums != second.checksums or list(first.observations) != list(second.observations):
        remarks["left out: the two runs took different paths"] += 1
        return None
    observed = {}
    for label, observation in first.observations.items():
        observed[label] = observation.answer()
        if second.observations[label].differs(observed[label]):
            observed[label] = None
            remarks[f"not repeated: {label}"] += 1
        elif isinstance(observation, Invariant) and not observation.value:
            remarks[f"does not hold: {label}"] += 1
        elif isinstance(observation, Status) and observation.value:
            remarks[f"{label} returns {observation.value}"] += 1
    return answers.Answer(len(first.checksums) - 1, first.checksums[-1], observed)


def record(families, options):
    batches = []
    for seed in options.seeds:
        for family in families:
            tasks = [workers.Task(family.name, seed, index) for index in range(family.cases)]
            # Backwards, each case finds other leftovers in memory and in the handles.
            batches += [tasks, tasks[::-1]]
    device, firsts, recordings, remarks = device_name(), {}, {}, defaultdict(Counter)
    for task, outcome in workers.run(batches, options.jobs, options.timeout, options.seconds, not options.verbose):
        if task not in firsts:
            firsts[task] = outcome
        elif answer := agreed(firsts.pop(task), outcome, remarks[task.family]):
            recording = recordings.setdefault((task.seed, task.family), answers.Recording(task.seed, device))
            recording.cases[task.index] = answer
    counts = Counter()
    for (seed, name), recording in recordings.items():
        answers.save(answers.path_of(options.out / str(seed), name), recording)
        counts[name] += len(recording.cases)
    for family in families:
        print(f"{family.name}: {counts[family.name]} of {family.cases * len(options.seeds)} cases")
        for remark, count in remarks[family.name].most_common(8):
            print(f"  {count} times {remark}")
    return 0
