"""cuFFT's plans, layouts and transforms."""

import ctypes
import functools
import math

import numpy as np
from oracle import OUT, decode, encode, family
from oracle.interface import ROOT, library

from ._dense import dtype_of
from ._signals import KINDS, draw_sizes, packed_places, places, signal, stored_shape


def new_plan(c):
    plan = c.cufftCreate(OUT)
    c.defer(c.attempt.cufftDestroy, plan)
    return plan


def execute(c, plan, kind, types, values, source_places, target_places, in_place):
    source, target = map(dtype_of, types)
    room = max((source_places.max() + 3) * source.itemsize, (target_places.max() + 3) * target.itemsize) // 16 + 1
    memory = np.full(room * 16 // source.itemsize, 77, values.dtype)
    memory[source_places] = values
    first = c.device(encode(memory, source))
    second = first if in_place else c.device(encode(np.full(target_places.max() + 3, 77), target))
    direction = c.pick("direction", [-1, 1]) if types[0] == types[1] else -1 if types[0][0] == "R" else 1
    if kind is None or c.chance("untyped", 0.2):
        c.cufftXtExec(plan, first, second, direction)
    else:
        c[f"cufftExec{kind}"](plan, first, second, *([direction] if types[0] == types[1] else []))
    result = c.read(second).view(target)
    c.close("result", result[target_places], scale=16)
    if not in_place:
        c.holds("padding", (np.delete(decode(result), target_places) == 77).all())
        if types[1][0] == "C":
            c.same("input", first)


@family(cases=108)
def simple(c):
    kind, rank, how = c.each("kind", KINDS), c.each("rank", [1, 2, 3]), c.each("how", ["Plan", "MakePlan"])
    sizes, batches = draw_sizes(c, rank), c.pick("batches", [1, 3]) if rank == 1 else 1
    arguments = (*sizes, f"CUFFT_{kind}", *([batches] if rank == 1 else []))
    if how == "Plan":
        c[f"cufftEstimate{rank}d"](*arguments, OUT)
        plan = c[f"cufftPlan{rank}d"](OUT, *arguments)
        c.defer(c.attempt.cufftDestroy, plan)
    else:
        plan = new_plan(c)
        c[f"cufftGetSize{rank}d"](plan, *arguments, OUT)
        c.cufftSetAutoAllocation(plan, 0)
        c[f"cufftMakePlan{rank}d"](plan, *arguments, OUT)
        c.cufftSetWorkArea(plan, c.scratch(c.cufftGetSize(plan, OUT)))
    c.cufftSetStream(plan, None)
    source, target = types = KINDS[kind]
    in_place = c.chance("in_place")
    layouts = [packed_places(sizes, batches, *pair, in_place) for pair in (types, types[::-1])]
    execute(c, plan, kind, types, signal(c, sizes, batches, source, target), *layouts, in_place)


@family(cases=168)
def advanced(c):
    kind, how = c.each("kind", KINDS), c.each("how", ["PlanMany", "MakePlanMany", "MakePlanMany64", "XtMakePlanMany"])
    types, rank, batches = KINDS[kind], c.pick("rank", [1, 1, 2, 3]), c.pick("batches", [1, 2, 3])
    sizes, embedded = draw_sizes(c, rank), c.pick("embedded", ["both"] * 5 + ["neither", "in", "out"])
    sides, layouts = [], []
    for side, pair in (("in", types), ("out", types[::-1])):
        shape = stored_shape(sizes, *pair)
        embedding = [size + c.pick(f"{side}_pad{d}", [0, 0, 2]) for d, size in enumerate(shape)]
        stride = c.pick(f"{side}_stride", [1, 1, 2])
        distance = stride * math.prod(embedding) + c.pick(f"{side}_gap", [0, 2])
        if c.chance(f"{side}_interleaved", 0.2):
            stride, distance = batches, 1
        elif side == "in" and types[1][0] == "C" and c.chance("overlapping", 0.2):
            distance = 2
        is_given = embedded in ("both", side)
        sides.append([embedding if is_given else None, stride, distance])
        plain = packed_places(sizes, batches, *pair, False)
        layouts.append(places(shape, batches, embedding, stride, distance) if embedded == "both" else plain)
    arguments = (rank, sizes, *sides[0], *sides[1], f"CUFFT_{kind}", batches)
    if how == "PlanMany":
        c.cufftEstimateMany(*arguments, OUT)
        plan = c.cufftPlanMany(OUT, *arguments)
        c.defer(c.attempt.cufftDestroy, plan)
    elif how == "XtMakePlanMany":
        plan, names = new_plan(c), [f"CUDA_{name}" for name in (*types, max(types, key=lambda name: name[0] == "C"))]
        for function in ("cufftXtGetSizeMany", "cufftXtMakePlanMany"):
            c[function](plan, rank, sizes, *sides[0], names[0], *sides[1], names[1], batches, OUT, names[2])
    else:
        plan = new_plan(c)
        c[f"cufft{how}".replace("MakePlan", "GetSize")](plan, *arguments, OUT)
        c[f"cufft{how}"](plan, *arguments, OUT)
    execute(c, plan, kind, types, signal(c, sizes, batches, *types), *layouts, False)


@family(cases=36)
def half(c):
    precision, form = c.each("precision", ["16F", "16BF"]), c.each("form", ["CC", "RC", "CR"])
    types = [f"{letter}_{precision}" for letter in form]
    sizes, batches = (
        [c.pick(f"n{d}", [2, 4, 8, 8, 6]) for d in range(c.pick("rank", [1, 2]))],
        c.pick("batches", [1, 2]),
    )
    plan, sides = new_plan(c), [part for name in types for part in (None, 1, 1, f"CUDA_{name}")]
    c.cufftXtMakePlanMany(plan, len(sizes), sizes, *sides, batches, OUT, f"CUDA_C_{precision}")
    layouts = [packed_places(sizes, batches, *pair, False) for pair in (types, types[::-1])]
    execute(c, plan, None, types, signal(c, sizes, batches, *types), *layouts, False)


CALLBACKS = """
{linkage} __device__ {source} load(void* data, unsigned long long offset, void* info, void*) {{
  return (({source}*)data)[offset + *(int*)info];
}}
{linkage} __device__ void store(void* data, unsigned long long offset, {target} value, void* info, void*) {{
  (({target}*)data)[offset + *(int*)info] = value;
}}
"""
ELEMENTS = {
    "C_32F": ("float2", "COMPLEX"),
    "C_64F": ("double2", "COMPLEX_DOUBLE"),
    "R_32F": ("float", "REAL"),
    "R_64F": ("double", "REAL_DOUBLE"),
}


@functools.cache
def compile_lto(source):
    """Loads the linker too, where cuFFT will find it."""
    folder = ROOT / ".deps/compilers/lib"
    names = ("libnvJitLink.so.13", "libnvrtc.so.13")
    _, nvrtc = (ctypes.CDLL(str(folder / name)) if folder.exists() else library(name) for name in names)
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"callbacks.cu", 0, None, None)
    options = (ctypes.c_char_p * 3)(b"-arch=compute_75", b"-dlto", b"-rdc=true")
    assert nvrtc.nvrtcCompileProgram(program, 3, options) == 0
    nvrtc.nvrtcGetLTOIRSize(program, ctypes.byref(size))
    code = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetLTOIR(program, code)
    return code.raw


@family(cases=12)
def callbacks(c):
    """Each callback moves its side by as many elements as its caller's data say."""
    kind, used = c.each("kind", ["C2C", "R2C", "Z2D"]), c.each("used", ["load", "store", "load+store", "load+store"])
    types, plan = KINDS[kind], new_plan(c)
    sizes, batches = [c.pick(f"n{d}", [4, 6, 11]) for d in range(c.pick("rank", [1, 2]))], c.pick("batches", [1, 2])
    layouts = [packed_places(sizes, batches, *pair, False) for pair in (types, types[::-1])]
    names = {"source": ELEMENTS[types[0]][0], "target": ELEMENTS[types[1]][0]}
    linkage = 'extern "C"' if c.note("plain_names", c.index == 9) else ""
    for side, (name, prefix) in enumerate([("load", "LD"), ("store", "ST")]):
        if name in used:
            code = compile_lto(CALLBACKS.format(linkage=linkage, **names).split("}\n")[side] + "}")
            callback, shift = f"CUFFT_CB_{prefix}_{ELEMENTS[types[side]][1]}", side + 1
            c.cufftXtSetJITCallback(plan, name.encode(), code, len(code), callback, [c.device(np.array(shift, "i4"))])
            layouts[side] += shift
    c.cufftMakePlanMany(plan, len(sizes), sizes, None, 1, 0, None, 1, 0, f"CUFFT_{kind}", batches, OUT)
    c.attempt.cufftXtSetCallbackSharedSize(plan, callback, 64)
    execute(c, plan, kind, types, signal(c, sizes, batches, *types), *layouts, False)


def made(c, kind="CUFFT_C2C"):
    plan = new_plan(c)
    c.cufftMakePlan1d(plan, 8, kind, 1, OUT)
    return plan


def typed(c, source, target, execution):
    return c.cufftXtMakePlanMany(new_plan(c), 1, [8], None, 1, 1, source, None, 1, 1, target, 1, OUT, execution)


MISTAKES = {
    "zero_size": lambda c, x: c.cufftPlan1d(OUT, 0, "CUFFT_C2C", 1),
    "negative_size": lambda c, x: c.cufftPlan2d(OUT, 4, -1, "CUFFT_R2C"),
    "zero_batch": lambda c, x: c.cufftPlan1d(OUT, 4, "CUFFT_C2C", 0),
    "unknown_type": lambda c, x: c.cufftPlan1d(OUT, 4, 5, 1),
    "rank_zero": lambda c, x: c.cufftPlanMany(OUT, 0, [2], None, 1, 1, None, 1, 1, "CUFFT_C2C", 1),
    "rank_four": lambda c, x: c.cufftPlanMany(OUT, 4, [2] * 4, None, 1, 1, None, 1, 1, "CUFFT_C2C", 1),
    "zero_stride": lambda c, x: c.cufftPlanMany(OUT, 1, [4], [4], 0, 4, [4], 1, 4, "CUFFT_C2C", 2),
    "zero_distance": lambda c, x: c.cufftPlanMany(OUT, 1, [4], [4], 1, 0, [4], 1, 4, "CUFFT_C2C", 2),
    "negative_distance": lambda c, x: c.cufftPlanMany(OUT, 1, [4], [4], 1, -4, [4], 1, 4, "CUFFT_C2C", 2),
    "short_embedding": lambda c, x: c.cufftPlanMany(OUT, 2, [4, 4], [4, 2], 1, 16, [4, 4], 1, 16, "CUFFT_C2C", 1),
    "unmade": lambda c, x: c.cufftExecC2C(new_plan(c), x, x, -1),
    "unmade_size": lambda c, x: c.cufftGetSize(new_plan(c), OUT),
    "made_twice": lambda c, x: c.cufftMakePlan1d(made(c), 4, "CUFFT_C2C", 1, OUT),
    "unknown_plan": lambda c, x: c.cufftExecC2C(123456, x, x, -1),
    "destroy_unknown": lambda c, x: c.cufftDestroy(123456),
    "other_type": lambda c, x: c.cufftExecR2C(made(c), x, x),
    "other_precision": lambda c, x: c.cufftExecZ2Z(made(c), x, x, -1),
    "unknown_direction": lambda c, x: c.cufftExecC2C(made(c), x, x, 0),
    "null_data": lambda c, x: c.cufftExecC2C(made(c), None, x, -1),
    "misaligned": lambda c, x: c.cufftExecR2C(made(c, "CUFFT_R2C"), x + 1, x + 32),
    "real_to_real": lambda c, x: typed(c, "CUDA_R_32F", "CUDA_R_32F", "CUDA_C_32F"),
    "mixed_precision": lambda c, x: typed(c, "CUDA_C_32F", "CUDA_C_64F", "CUDA_C_64F"),
    "other_execution": lambda c, x: typed(c, "CUDA_C_32F", "CUDA_C_32F", "CUDA_C_64F"),
    "real_execution": lambda c, x: typed(c, "CUDA_R_32F", "CUDA_C_32F", "CUDA_R_32F"),
    "integers": lambda c, x: typed(c, "CUDA_R_32I", "CUDA_C_32F", "CUDA_C_32F"),
}


@family(cases=len(MISTAKES))
def mistakes(c):
    MISTAKES[c.each("mistake", MISTAKES)](c, c.device(np.zeros(64, "f4")))


@family(cases=1)
def about(c):
    c.value("version", c.cufftGetVersion(OUT) // 1000)
    c.value("major", c.cufftGetProperty("MAJOR_VERSION", OUT))
