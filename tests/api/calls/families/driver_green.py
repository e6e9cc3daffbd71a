"""Green contexts, as far as their answers do not depend on how many processors the device has."""

import numpy as np
from oracle import OUT, family

from ._driver import Gate, launch, must, new_event, new_stream, position

PROCESSORS = 1


def resources(c, *given, count=0):
    return (type(c.struct("CUdevResource")) * (count or len(given)))(*given)


def split(c):
    """The smallest group that the device can make."""
    groups, whole = resources(c, count=1), c.cuDeviceGetDevResource(0, OUT, PROCESSORS)
    c.cuDevSmResourceSplitByCount(groups, np.ones(1, "u4"), whole, None, 0, 1)
    return groups


def new_green(c):
    green = c.cuGreenCtxCreate(OUT, c.cuDevResourceGenerateDesc(OUT, split(c), 1), 0, "CU_GREEN_CTX_DEFAULT_STREAM")
    c.defer(c.quiet.cuGreenCtxDestroy, green)
    c.defer(c.quiet.cuCtxSetCurrent, c.context)
    return green, c.cuCtxFromGreenCtx(OUT, green)


@family(cases=48)
def splitting(c):
    whole = c.cuDeviceGetDevResource(0, OUT, c.pick("type", [PROCESSORS] * 11 + [0]))
    total = whole.sm.smCount
    c.holds("whole", total == c.cuDeviceGetAttribute(OUT, "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT", 0))
    least = {"none": 0, "one": 1, "half": total // 2, "more": total + 1}[
        c.each("least", ["none", "one", "half", "more"])
    ]
    source = {"whole": whole, "part": split(c), "blank": resources(c, count=1)}[
        c.pick("input", ["whole"] * 6 + ["part", "blank"])
    ]
    groups, rest, count = resources(c, count=2), resources(c, count=1), np.array([c.pick("count", [1, 2])], "u4")
    c.cuDevSmResourceSplitByCount(groups, count, source, rest, c.pick("flags", [0, 0, 0, 1]), least)
    sizes = [group.sm.smCount for group in groups[: count[0]]]
    c.holds("groups", len(set(sizes)) == 1 and sizes[0] >= least and sum(sizes) + rest[0].sm.smCount == total)


@family(cases=5)
def descriptors(c):
    first, second, whole = split(c), split(c), c.cuDeviceGetDevResource(0, OUT, PROCESSORS)
    given = {"part": [first[0]], "whole": [whole], "mixed": [first[0], second[0]], "twice": [first[0]] * 2, "none": []}
    chosen = given[c.each("resources", given)]
    green = c.cuGreenCtxCreate(OUT, c.cuDevResourceGenerateDesc(OUT, resources(c, *chosen, count=2), len(chosen)), 0, 1)
    c.holds(
        "processors",
        c.cuGreenCtxGetDevResource(green, OUT, PROCESSORS).sm.smCount == sum(each.sm.smCount for each in chosen),
    )
    c.cuGreenCtxDestroy(green)


@family(cases=10)
def streams(c):
    (green, context), out, plain = new_green(c), c.device(np.zeros(1, "u4")), new_stream(c)
    kind, current = c.each("stream", ["green", "plain", "made", "null", "thread"]), c.each("current", [False, True])
    c.sync()
    c.cuCtxSetCurrent(context if current else c.context)
    c.attempt.cuGreenCtxStreamCreate(OUT, green, 0, 0)
    if kind in ("green", "made"):
        stream = c.cuGreenCtxStreamCreate(OUT, green, 1, -1) if kind == "green" else c.cuStreamCreate(OUT, 0)
        c.defer(c.quiet.cuStreamDestroy_v2, stream)
    else:
        stream = {"plain": plain, "null": 0, "thread": 2}[kind]
    known = [c.context, green, context]
    found = [
        c.cuCtxGetCurrent(OUT),
        c.cuStreamGetCtx(stream, OUT),
        *c.cuStreamGetCtx_v2(stream, OUT, OUT),
        c.cuStreamGetGreenCtx(stream, OUT),
    ]
    c.value("contexts", [position(known, each) for each in found])
    c.value("same id", c.cuGreenCtxGetId(green, OUT) == c.cuCtxGetId(None, OUT))
    c.attempt.cuGreenCtxGetId(None, OUT)
    c.value("limited", c.cuCtxGetDevResource(context, OUT, PROCESSORS).sm.smCount == split(c)[0].sm.smCount)
    launch(c, stream, out + 0, 5)
    c.cuCtxSetCurrent(c.context)
    c.same("out", out)


@family(cases=12)
def ordering(c):
    """Which work of the primary and the green context each kind of wait covers."""
    (green, context), event = new_green(c), new_event(c)
    held, wait = (
        c.each("held", ["green", "green default", "plain", "legacy"]),
        c.each("wait", ["green", "primary", "event"]),
    )
    own = c.cuGreenCtxStreamCreate(OUT, green, 1, 0)
    c.defer(c.quiet.cuStreamDestroy_v2, own)
    stream = {"green": own, "plain": new_stream(c)}.get(held)
    must(c.quiet.cuCtxSetCurrent(context if held == "green default" else c.context))
    gate = Gate(c, stream, 0.03 if wait == "primary" or "green" in held else 20)
    must(c.quiet.cuCtxSetCurrent(context if wait == "green" else c.context))
    if wait == "event":
        c.cuGreenCtxRecordEvent(green, event)
        c.cuEventSynchronize(event)
        c.cuGreenCtxWaitEvent(green, event)
    else:
        c.cuCtxSynchronize()
    c.value("waited", gate.passed)
    c.cuCtxSetCurrent(c.context)
