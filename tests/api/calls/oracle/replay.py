"""Runs the recorded cases, and compares what they observe with NVIDIA's answers."""

import os
from collections import Counter, defaultdict

from . import answers, differences, workers
from .case import FAMILIES
from .observations import Invariant, Status, Value


def where():
    if os.environ.get("REWARP_DEVICE", "cpu") != "cpu":
        return "gpu"
    return "portable" if os.environ.get("REWARP_MATH") == "portable" else "host"


def mismatches(outcome, observed):
    """Each label that differs, with how. What follows a different status is only its consequence."""
    for label, observation in outcome.observations.items():
        if label not in observed:
            # A guard or a synchronisation is observed only when it fails.
            if (isinstance(observation, Invariant) and not observation.value) or label == "sync":
                yield label, "fails"
        elif observed[label] is not None and (how := observation.differs(observed[label])):
            yield label, how
            if isinstance(observation, Status):
                return
    if outcome.accident:
        yield "accident", outcome.accident


def is_stale(outcome, answer):
    """Whether the family now makes other draws than those that were recorded."""
    return len(outcome.checksums) > answer.draws and outcome.checksums[answer.draws] != answer.checksum


def faults_of(task, outcome, observed, rules, tally):
    faults = []
    for label, how in mismatches(outcome, observed):
        facts = outcome.chosen | {"on": where(), "nvidia": str(observed.get(label))}
        if isinstance(observation := outcome.observations.get(label), Value):
            facts["ours"] = str(observation.value)
        elif observation:
            facts["nvidia"] = "nonfinite" if observation.nvidia_is_nonfinite else "finite"
        excuses = [rule for rule in rules if rule.excuses(task.family, label, facts)]
        for rule in excuses:
            rule.used = True
        if excuses:
            tally["listed differences"] += 1
        else:
            faults.append((label, how))
    return faults


def idle_rules(rules, names):
    """The rules that excused nothing, although all their families were run."""
    for rule in rules:
        concerned = {name for name in FAMILIES if rule.concerns(name, where())}
        if not rule.used and concerned and concerned <= names:
            yield rule


def replay(families, options):
    paths = {family.name: answers.path_of(options.answers, family.name) for family in families}
    recordings = {name: answers.load(path) for name, path in paths.items() if path.exists()}
    batches = []
    for family in families:
        # Without answers, a family can still crash or break an invariant.
        recording = recordings.get(family.name) or answers.Recording(0, "", dict.fromkeys(range(family.cases)))
        indices = options.cases or list(recording.cases)[:: options.every]
        batches.append([workers.Task(family.name, recording.seed, index) for index in indices])

    rules, tally, shown, stale = differences.load(options.differences), Counter(), Counter(), defaultdict(list)
    for task, outcome in workers.run(batches, options.jobs, options.timeout, quiet=not options.verbose):
        answer = recordings[task.family].cases.get(task.index) if task.family in recordings else None
        title = f"{task.family} {task.index}: " + " ".join(f"{k}={v}" for k, v in outcome.chosen.items())
        if options.verbose:
            print(title, *(f"  {k}: {str(v.answer())[:100]}" for k, v in outcome.observations.items()), sep="\n")
        if answer and is_stale(outcome, answer):
            stale[task.family].append(task.index)
            continue
        faults = faults_of(task, outcome, answer.observed if answer else {}, rules, tally)
        tally["failed" if faults else "passed" if answer else "not recorded"] += 1
        for label, how in faults:
            shown[task.family, label] += 1
            if shown[task.family, label] <= options.show:
                print(f"{title}\n  {label}: {how}", flush=True)

    for (name, label), count in shown.items():
        print(f"{name}: {label} differs in {count} cases")
    for name, indices in stale.items():
        print(f"{name}: {len(indices)} cases have changed since they were recorded; record them, or use --prune")
        if options.prune:
            recordings[name].cases = {i: each for i, each in recordings[name].cases.items() if i not in indices}
            answers.save(paths[name], recordings[name])
    is_whole = not options.cases and options.every == 1 and options.answers == options.differences.with_name("answers")
    idle = list(idle_rules(rules, set(recordings))) if is_whole else []
    for rule in idle:
        print(f"{rule.place}: this difference is listed, but no case shows it")
    print(", ".join(f"{count} {what}" for what, count in sorted(tally.items())))
    return int(bool(tally["failed"] or stale or idle))
