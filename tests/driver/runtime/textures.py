"""Holds textures, surfaces and arrays to what NVIDIA's driver and hardware answered.

With --record, on an NVIDIA GPU, it writes the answers instead.
"""

import argparse
import ctypes as c
import functools
import hashlib
import json
import random
import struct
import subprocess
import sys
from pathlib import Path

import cuda_driver as cu
from cuda_driver import Wide, call, make
from texture_calls import all_calls, answer
from texture_cases import CUBE, FAULTS, FORMATS, MODES, NORMALIZED, QUERIES, SEAMLESS, SRGB, all_cases, query_case

ANSWERS = Path(__file__).with_name("textures.answers")
SAMPLES = 512
BORDER = (0.25, -0.6, 1.7, 0.9)
ODD_COORDINATES = [float("nan"), float("inf"), -float("inf"), 3e9, -70000.3, -1e-9]
KERNEL = """.version 7.8
.target sm_80
.address_size 64
{reference}
.entry probe(.param .u64 object, .param .u64 inputs, .param .u64 outputs) {{
  .reg .b32 x, y, z, layer, lod, xx, xy, xz, yx, yy, yz, i, j, k, depth, n, o<4>;
  .reg .b16 h<4>; .reg .b64 d0, from, to, handle; .reg .pred p;
  ld.param.u64 handle, [object]; ld.param.u64 from, [inputs]; ld.param.u64 to, [outputs];
  mov.u32 n, %ctaid.x; mov.u32 i, %ntid.x; mov.u32 j, %tid.x; mad.lo.u32 n, n, i, j;
  mad.wide.u32 from, n, 64, from; mad.wide.u32 to, n, 16, to;
  ld.global.v4.b32 {{x,y,z,layer}}, [from]; ld.global.v4.b32 {{lod,xx,xy,xz}}, [from+16];
  ld.global.v4.b32 {{yx,yy,yz,depth}}, [from+32]; ld.global.v4.b32 {{i,j,k,n}}, [from+48];
  mov.b32 o0, 0; mov.b32 o1, 0; mov.b32 o2, 0; mov.b32 o3, 0;
  {code}
  st.global.v4.b32 [to], {{o0,o1,o2,o3}};
}}"""


def is_surface(case):
    return any(opcode in case.code for opcode in ("suld", "sust", "sured", "suq"))


def kernel_of(case):
    reference = f".global .{'surfref' if is_surface(case) else 'texref'} image;" if case.legacy else ""
    return KERNEL.format(reference=reference, code=case.code.replace("image", "image" if case.legacy else "handle"))


def element_bytes(case):
    return struct.calcsize(FORMATS[case.format][1]) * case.channels


def texel_source(case):
    """Gives a function from a number of bytes to that many bytes of texels."""
    generator, letter = random.Random(1), FORMATS[case.format][1]

    def texels(size):
        if letter not in "ef":
            return bytes(int(generator.random() * 256) for _ in range(size))
        count = size // struct.calcsize(letter)
        return struct.pack(f"{count}{letter}", *((generator.random() - 0.4) * 3 for _ in range(count)))

    return texels


def is_odd(sample):
    return sample % 8 == 7 and sample < 8 * 3 * len(ODD_COORDINATES)


@functools.cache
def inputs_of(size, normalized, cube, count):
    """Most samples lie near the image. Some are on the edges and centres of texels, and a few are far away or NaN."""
    generator, size, samples = random.Random(2), [max(length, 1) for length in size], []

    def between(low, high):
        return low + generator.random() * (high - low)

    for n in range(count):
        reach = 1.3 if n % 2 else 0.15
        place = [between(-reach, 1 + reach) * length for length in size]
        place = [round(value * 2) / 2 for value in place] if n % 4 == 0 else place
        whole = [int(value // 1) for value in place]
        place = [value / length for value, length in zip(place, size)] if normalized or cube else place
        place = [value - 0.5 for value in place] if cube else place
        if is_odd(n):
            place[n // 48] = ODD_COORDINATES[n // 8 % 6]
        scale = 2 ** between(-1, 3) / (size[0] if normalized else 1)
        slopes = [between(-1, 1) * scale for _ in range(6)]
        rest = int(between(0, 4)), between(-0.5, 2.8), *slopes, between(-0.5, 1.5), *whole, 0
        samples.append(struct.pack("3fI8f4i", *place, *rest))
    return b"".join(samples)


def create_resource(case, texels):
    number, element = FORMATS[case.format][0], element_bytes(case)
    width, height, _ = case.size
    if case.resource == "linear":
        return cu.Resource(2, cu.upload(texels(width * element)), number, case.channels, width * element)
    if case.resource == "pitch":
        return cu.Resource(3, cu.upload(texels(512 * height)), number, case.channels, width, height, 512)
    shape = c.byref(cu.ArrayDescription(*case.size, number, case.channels, case.array_flags))
    if case.resource == "array":
        array = make("cuArray3DCreate_v2", shape)
        cu.copy_array(array, element, texels)
        return cu.Resource(0, array)
    mipmap = make("cuMipmappedArrayCreate", shape, case.levels)
    for level in range(case.levels):
        cu.copy_array(make("cuMipmappedArrayGetLevel", mipmap, level), element, texels)
    return cu.Resource(1, mipmap)


def sampling_of(case):
    modes = tuple(MODES.index(mode) for mode in case.modes)
    return cu.Sampling(modes, case.linear, case.flags, case.anisotropy, case.mip_linear, case.bias, *case.clamp, BORDER)


def create_object(case, resource):
    if is_surface(case):
        return make("cuSurfObjectCreate", c.byref(resource))
    view = case.view and c.byref(cu.View(case.view[0], *case.size, *case.view[1:]))
    return make("cuTexObjectCreate", c.byref(resource), c.byref(sampling_of(case)), view)


def bind_reference(case, resource, module):
    memory = Wide(resource.handle)
    if is_surface(case):
        call("cuSurfRefSetArray", make("cuModuleGetSurfRef", module, b"image"), memory, 0)
        return
    reference, sampling = make("cuModuleGetTexRef", module, b"image"), sampling_of(case)
    call("cuTexRefSetFormat", reference, FORMATS[case.format][0], case.channels)
    if case.resource == "linear":
        make("cuTexRefSetAddress_v2", reference, memory, Wide(resource.width))
    elif case.resource == "pitch":
        shape = struct.pack("QQii", resource.width, resource.height, resource.format, resource.channels)
        call("cuTexRefSetAddress2D_v3", reference, shape, memory, Wide(resource.pitch))
    else:
        call("cuTexRefSetArray" if case.resource == "array" else "cuTexRefSetMipmappedArray", reference, memory, 1)
    for axis, mode in enumerate(sampling.address):
        call("cuTexRefSetAddressMode", reference, axis, mode)
    call("cuTexRefSetFilterMode", reference, sampling.filter)
    call("cuTexRefSetMipmapFilterMode", reference, sampling.mip_filter)
    call("cuTexRefSetMipmapLevelBias", reference, c.c_float(case.bias))
    call("cuTexRefSetMipmapLevelClamp", reference, *map(c.c_float, case.clamp))
    call("cuTexRefSetBorderColor", reference, sampling.border)
    call("cuTexRefSetFlags", reference, case.flags)


def run(case, samples, texels=None):
    """Four words for each sample; or the whole surface, if the case writes to it; or the driver's code for an error."""
    count = len(samples) // 64
    try:
        module, resource = cu.load(kernel_of(case).encode()), create_resource(case, texels or texel_source(case))
        handle = Wide(0) if case.legacy else create_object(case, resource)
        if case.legacy:
            bind_reference(case, resource, module)
        inputs, outputs = cu.upload(samples), cu.upload(bytes(16 * count))
        if "sust" in case.code or "sured" in case.code:
            # One at a time, since some write the same place.
            for n in range(32):
                cu.launch(module, b"probe", 1, 1, handle, Wide(inputs.value + 64 * n), outputs)
            return cu.copy_array(Wide(resource.handle), element_bytes(case))
        cu.launch(module, b"probe", count // 32, 32, handle, inputs, outputs)
        return cu.download(outputs, 16 * count)
    except cu.DriverError as error:
        return error.args[0]


def run_seeded(case, count):
    return run(case, inputs_of(case.size, bool(case.flags & NORMALIZED), bool(case.array_flags & CUBE), count))


def tolerance_of(case):
    """Zero, but where docs/reference/textures.md says why."""
    if "tex.grad" in case.code and (case.mip_linear or case.array_flags & CUBE):
        return 0.025
    if case.size[2] and case.levels > 1 and case.linear and case.mip_linear and not case.array_flags:
        return 0.02
    if case.flags & SEAMLESS and case.linear:
        return 0.02
    return 0.007 if case.flags & SRGB else 0


def summarize(case, output):
    """A digest of the bits, or where there is a tolerance the first few values."""
    if "sust" not in case.code and "sured" not in case.code:
        # A cube has no direction that is infinite, and gradients have no meaning there.
        tame = case.array_flags & CUBE or "tex.grad" in case.code
        output = b"".join(output[16 * n : 16 * n + 16] for n in range(SAMPLES) if not (tame and is_odd(n)))
    if tolerance_of(case):
        return [round(value, 4) for value in struct.unpack_from("128f", output)]
    return hashlib.sha256(output).hexdigest()[:16]


def measure(case):
    output = run_seeded(case, SAMPLES)
    return output if isinstance(output, int) else summarize(case, output)


def in_own_process(fault):
    return int(
        subprocess.run([sys.executable, "-B", __file__, "--fault", fault], stdout=subprocess.PIPE, check=True).stdout
    )


def experiments():
    """Each name, with a function that gives its answer, and a tolerance."""
    for name, case in all_cases().items():
        yield name, functools.partial(measure, case), tolerance_of(case)
    for name, attempt in all_calls():
        yield f"call: {name}", functools.partial(answer, attempt), 0
    for name in FAULTS:
        yield f"fault: {name}", functools.partial(in_own_process, name), 0


def queries():
    for name in QUERIES:
        yield name, lambda name=name: list(struct.unpack_from("4I", run_seeded(query_case(name), 32))), 0


def agrees(found, expected, tolerance):
    if tolerance and isinstance(found, list):
        return all(abs(a - b) <= tolerance for a, b in zip(found, expected))
    return found == expected


def write_answers(answers):
    ANSWERS.write_text("".join(json.dumps(pair, separators=(",", ":")) + "\n" for pair in answers))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the cases with these names")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--fault", help=argparse.SUPPRESS)
    options = parser.parse_args()
    cu.start()
    if options.fault:
        print(run_seeded(FAULTS[options.fault], 32))
        return 0
    if options.record:
        write_answers([(name, attempt()) for name, attempt, _ in experiments()])
        return 0
    expected = dict(map(json.loads, ANSWERS.read_text().splitlines())) | QUERIES
    chosen = [each for each in [*experiments(), *queries()] if each[0] in (options.names or expected)]
    failed = 0
    for name, attempt, tolerance in chosen:
        if not agrees(found := attempt(), expected[name], tolerance):
            print(f"{name}: {str(found)[:200]} is not {str(expected[name])[:200]}")
            failed += 1
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return int(failed != 0 or len(chosen) != len(options.names or expected))


if __name__ == "__main__":
    sys.exit(main())
