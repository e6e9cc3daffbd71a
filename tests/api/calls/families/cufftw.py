"""cuFFTW, on arrays in the host's memory."""

import ctypes
import math

import numpy as np
from oracle import encode, family

from ._dense import dtype_of
from ._signals import KINDS, draw_sizes, packed_places, places, signal, stored_shape

ESTIMATE = 1


def strided(c, side, shape, batches):
    """Gives the places of the elements, the arguments of the `many` planners, and each dimension's stride."""
    embedding = [size + c.pick(f"{side}_pad{d}", [0, 2]) for d, size in enumerate(shape)]
    stride = c.pick(f"{side}_stride", [1, 2])
    distance = stride * math.prod(embedding)
    steps = [stride * math.prod(embedding[d + 1 :]) for d in range(len(shape))]
    return places(shape, batches, embedding, stride, distance), (embedding, stride, distance), steps


@family(cases=144)
def transform(c):
    kind, form = c.each("kind", KINDS), c.each("form", ["sizes", "sizes", "any", "many", "guru", "guru64"])
    types, prefix = KINDS[kind], "fftwf" if "32" in KINDS[kind][0] else "fftw"
    suffix = {"CC": "", "RC": "_r2c", "CR": "_c2r"}[types[0][0] + types[1][0]]
    rank = c.note("rank", c.index // 36 % 3 + 1)
    sizes, is_simple = draw_sizes(c, rank), form in ("sizes", "any")
    batches, in_place = 1 if is_simple else c.pick("batches", [1, 2, 4]), is_simple and c.chance("in_place")
    pairs = {"in": types, "out": types[::-1]}
    if is_simple:
        layouts = [packed_places(sizes, 1, *pair, in_place) for pair in pairs.values()]
    else:
        sides = [strided(c, side, stored_shape(sizes, *pair), batches) for side, pair in pairs.items()]
        layouts, many, steps = zip(*sides)
    source, target = (encode(np.full(2 * layout.max() + 4, 77), dtype_of(t)) for layout, t in zip(layouts, types))
    target = source.view(target.dtype) if in_place else target
    ending = (*([] if suffix else [c.pick("sign", [-1, 1])]), ESTIMATE)
    if form == "sizes":
        planner, arguments = f"dft{suffix}_{rank}d", (*sizes, source, target)
    elif form == "any":
        planner, arguments = f"dft{suffix}", (rank, sizes, source, target)
    elif form == "many":
        planner, arguments = f"many_dft{suffix}", (rank, sizes, batches, source, *many[0], target, *many[1])
    else:
        distances = [many[0][2], many[1][2]]
        repeats = [[2, *(2 * d for d in distances)], [2, *distances]] if batches == 4 else [[batches, *distances]]
        dimensions = [np.array(rows, "i8" if "64" in form else "i4") for rows in (list(zip(sizes, *steps)), repeats)]
        planner, arguments = f"{form}_dft{suffix}", (rank, dimensions[0], len(repeats), dimensions[1], source, target)
    plan = c.quiet[f"{prefix}_plan_{planner}"](*arguments, *ending)
    c.value(f"{prefix}_plan_{planner}", bool(plan))
    if not plan:
        return
    c.defer(c[f"{prefix}_destroy_plan"], plan)
    values = signal(c, sizes, batches, *types)
    source[layouts[0]] = encode(values, source.dtype)
    if c.chance("new_arrays"):
        source = source.copy()
        target = source.view(target.dtype) if in_place else target.copy()
        c[f"{prefix}_execute_dft{suffix}"](plan, source, target)
    else:
        c[f"{prefix}_execute"](plan)
    c.close("result", target[layouts[1]], scale=16)
    if batches == 4 and types[1][0] == "C":
        # NVIDIA's guru planners refuse two dimensions of repeats, so numpy answers.
        axes, shape = range(1, rank + 1), stored_shape(sizes, *types[::-1])
        is_inverse = c.chosen.get("sign") == 1
        spectrum = np.fft.ifftn(values, axes=axes, norm="forward") if is_inverse else np.fft.fftn(values, axes=axes)
        c.holds("spectrum", np.allclose(target[layouts[1]], spectrum[..., : shape[-1]], atol=1e-3))
    c.holds("padding", in_place or (np.delete(target, layouts[1]) == 77).all())


@family(cases=2)
def housekeeping(c):
    prefix, libc = c.each("prefix", ["fftw", "fftwf"]), ctypes.CDLL(None)
    memory = c.quiet[f"{prefix}_malloc"](100)
    c.value(f"{prefix}_malloc", bool(memory) and memory % 16 == 0)
    c[f"{prefix}_free"](memory)
    c[f"{prefix}_set_timelimit"](1.0)
    libc.tmpfile.restype = ctypes.c_void_p
    file = libc.tmpfile()
    c.defer(libc.fclose, ctypes.c_void_p(file))
    c[f"{prefix}_export_wisdom_to_file"](file)
    c[f"{prefix}_import_wisdom_from_file"](file)
    c[f"{prefix}_cleanup"]()
