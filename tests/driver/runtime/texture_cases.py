"""Texture and surface instructions on seeded images. textures.py runs them."""

from __future__ import annotations

from dataclasses import dataclass, replace

# Each is CUDA's number, and the struct module's letter for one channel.
FORMATS = {
    "u8": (1, "B"), "u16": (2, "H"), "u32": (3, "I"), "s8": (8, "b"), "s16": (9, "h"), "s32": (10, "i"),
    "f16": (0x10, "e"), "f32": (0x20, "f"), "unorm8x4": (0xC2, "B"), "snorm16x2": (0xCA, "h"),
}  # fmt: skip
WIDE_INTEGERS = "u32", "s32"  # CUDA does not define how these are filtered.
MODES = ["wrap", "clamp", "mirror", "border"]
LAYERED, SURFACE, CUBE, GATHER = 1, 2, 4, 8
INTEGER, NORMALIZED, SRGB, TRILINEAR, SEAMLESS = 1, 2, 0x10, 0x20, 0x40
OUT = "{o0,o1,o2,o3}"

# For each geometry: the array's size and flags, and how its float and its integer coordinates are written.
GEOMETRIES = {
    "1d": ((13, 0, 0), 0, "{x}", "{i}"),
    "2d": ((13, 6, 0), 0, "{x,y}", "{i,j}"),
    "3d": ((7, 6, 5), 0, "{x,y,z,z}", "{i,j,k,k}"),
    "a1d": ((13, 0, 3), LAYERED, "{layer,x}", "{layer,i}"),
    "a2d": ((13, 6, 3), LAYERED, "{layer,x,y,y}", "{layer,i,j,j}"),
    "cube": ((8, 8, 6), CUBE, "{x,y,z,z}", None),
    "acube": ((8, 8, 18), CUBE | LAYERED, "{layer,x,y,z}", None),
}


@dataclass(frozen=True)
class Case:
    code: str  # Its registers are those of textures.KERNEL.
    size: tuple = (13, 6, 0)
    array_flags: int = 0
    resource: str = "array"  # Or mipmap, linear or pitch.
    format: str = "f32"
    channels: int = 4
    modes: tuple = ("clamp",) * 3
    linear: bool = False
    flags: int = 0
    levels: int = 1
    mip_linear: bool = False
    bias: float = 0
    clamp: tuple = (0, 99)
    anisotropy: int = 0
    view: tuple | None = None  # The format, the first and last level, and the first and last layer.
    legacy: bool = False  # Through a reference instead of an object.


def fetch(geometry, opcode="tex", result="f32", whole=False, extra="", **settings):
    size, flags, floats, integers = GEOMETRIES[geometry]
    types = f"{result}.{'s32' if whole else 'f32'}"
    code = f"{opcode}.{geometry}.v4.{types} {OUT}, [image, {integers if whole else floats}]{extra};"
    return Case(code, **{"size": size, "array_flags": flags, **settings})


def addressing():
    for geometry in GEOMETRIES:
        for mode in MODES if geometry in ("1d", "2d", "3d", "cube") else ["wrap", "border"]:
            for flags in (0, NORMALIZED):
                for linear in (False, True):
                    name = f"{geometry} {mode} {'normalized' if flags else 'texels'} {'linear' if linear else 'point'}"
                    yield name, fetch(geometry, modes=(mode,) * 3, flags=flags, linear=linear)
                if GEOMETRIES[geometry][3] and geometry != "1d":
                    yield (
                        f"{geometry} {mode} whole {flags}",
                        fetch(geometry, whole=True, modes=(mode,) * 3, flags=flags),
                    )
    yield "mixed modes", fetch("3d", modes=("mirror", "border", "wrap"), flags=NORMALIZED, linear=True)
    yield "whole linear", fetch("2d", whole=True, linear=True)
    for linear in (False, True):
        yield f"seamless {linear}", fetch("cube", flags=NORMALIZED | SEAMLESS, linear=linear)
        yield f"wide {linear}", fetch("1d", size=(30011, 0, 0), flags=NORMALIZED, modes=("wrap",) * 3, linear=linear)
        for geometry, offset in ("1d", "{-3}"), ("2d", "{2,-1}"), ("3d", "{1,-2,3,0}"):
            case = fetch(geometry, extra=f", {offset}", flags=NORMALIZED, modes=("wrap", "mirror", "clamp"))
            yield f"offset {geometry} {linear}", replace(case, linear=linear)


def formats():
    for name in FORMATS:
        for channels in [int(name[-1])] if "x" in name else (1, 2, 4):
            case = fetch("2d", format=name, channels=channels, modes=("border",) * 3)
            yield f"{name} x{channels} point", case
            if name not in WIDE_INTEGERS:
                yield f"{name} x{channels} linear", replace(case, linear=True)
            yield f"{name} x{channels} integer", replace(case, code=fetch("2d", result="u32").code, flags=INTEGER)
        if "x" not in name and name not in WIDE_INTEGERS:
            yield f"{name} 3d", fetch("3d", format=name, linear=True)
        if "x" not in name:
            yield f"{name} buffer", fetch("1d", whole=True, format=name, channels=2, resource="linear")
    for linear in (False, True):
        for channels in (1, 2, 4):
            case = fetch("2d", format="u8", channels=channels, flags=SRGB, linear=linear, modes=("border",) * 3)
            yield f"srgb x{channels} {linear}", case
        for mode in MODES:
            case = fetch("2d", resource="pitch", linear=linear, modes=(mode,) * 3, flags=NORMALIZED)
            yield f"pitch {mode} {linear}", case
        yield f"compare {linear}", fetch("2d", extra=", depth", channels=1, linear=linear)
    yield "buffer border", fetch("1d", whole=True, resource="linear", modes=("border",) * 3, channels=1)
    yield "half", Case("tex.2d.v4.f16.f32 {h0,h1,h2,h3}, [image, {x,y}]; mov.b32 o0, {h0,h1}; mov.b32 o1, {h2,h3};")
    yield "half pairs", Case("tex.2d.v2.f16x2.f32 {o0,o1}, [image, {x,y}];", format="f16", linear=True)
    yield "resident", Case(f"tex.2d.v4.f32.f32 {OUT}|p, [image, {{x,y}}]; selp.b32 o0, 1, 0, p;")
    yield "2d as 1d", fetch("1d", size=(13, 6, 0), linear=True)
    yield "1d as 2d", fetch("2d", size=(13, 0, 0), linear=True, modes=("border",) * 3)
    yield "view as bytes", fetch("2d", format="u32", channels=1, view=(3, 0, 0, 0, 0))
    yield "view of layers", fetch("a2d", view=(24, 0, 0, 1, 2))


def mipmaps():
    mip = {"resource": "mipmap", "levels": 3, "flags": NORMALIZED | TRILINEAR, "modes": ("wrap",) * 3}
    slopes = {"1d": "{xx}, {yx}", "2d": "{xx,xy}, {yx,yy}", "3d": "{xx,xy,xz,xz}, {yx,yy,yz,yz}"}
    for geometry in GEOMETRIES:
        for linear in (False, True):
            for between in (False, True):
                name, filters = f"{geometry} {linear} {between}", {"linear": linear, "mip_linear": between}
                yield f"level {name}", fetch(geometry, "tex.level", extra=", lod", **mip, **filters)
                if geometry in slopes:
                    yield f"grad {name}", fetch(geometry, "tex.grad", extra=f", {slopes[geometry]}", **mip, **filters)
    yield "grad cube", fetch("cube", "tex.grad", extra=f", {slopes['3d']}", **mip)
    level = fetch("2d", "tex.level", extra=", lod", linear=True, mip_linear=True, **mip)
    grad = fetch("2d", "tex.grad", extra=f", {slopes['2d']}", linear=True, mip_linear=True, **mip)
    for name, case in ("level", level), ("grad", grad), ("base", replace(level, code=fetch("2d").code)):
        yield f"{name} bias", replace(case, bias=0.7)
        yield f"{name} clamp", replace(case, clamp=(0.3, 1.6))
        yield f"{name} optimized", replace(case, flags=NORMALIZED)
        yield f"{name} texels", replace(case, flags=TRILINEAR)
        yield f"{name} view", replace(case, view=(24, 1, 2, 0, 0))
    yield "level u8", replace(level, format="u8")
    yield "level f16", replace(level, format="f16")
    yield "level whole", fetch("2d", "tex.level", whole=True, extra=", layer", **mip)
    yield "level of an array", fetch("2d", "tex.level", extra=", lod")


def gathers():
    for letter, mode in zip("rgba", MODES):
        yield f"gather {letter}", fetch("2d", f"tld4.{letter}", array_flags=GATHER, modes=(mode,) * 3, flags=NORMALIZED)
        yield f"gather {letter} u8", fetch("2d", f"tld4.{letter}", array_flags=GATHER, format="u8", channels=2)
    yield "gather integer", fetch("2d", "tld4.g", "s32", array_flags=GATHER, format="s16", flags=INTEGER)
    yield "gather offset", fetch("2d", "tld4.r", extra=", {1,-2}", array_flags=GATHER)
    for geometry in "a2d", "cube", "acube":
        yield f"gather {geometry}", fetch(geometry, "tld4.b", flags=NORMALIZED)


def surfaces():
    units = {
        "b8": "h0",
        "b16": "h0",
        "b32": "o0",
        "b64": "d0",
        "v2.b32": "{o0,o1}",
        "v4.b32": OUT,
        "v4.b8": "{h0,h1,h2,h3}",
    }
    for geometry, (size, flags, _, place) in GEOMETRIES.items():
        for unit, registers in units.items() if geometry == "2d" else [("b32", "o0")] if place else []:
            width = int(unit.split("b")[1]) // 8 * (int(unit[1]) if "v" in unit else 1)
            scale = f"mul.lo.s32 i, i, {width};"
            fill = "mov.b32 {h0,h1}, x; mov.b32 {h2,h3}, y; mov.b64 d0, {x,y}; mov.b32 o0, x; mov.b32 o3, y;"
            result = {"h0": "cvt.u32.u16 o0, h0;", "d0": "mov.b64 {o0,o1}, d0;"}.get(registers, "")
            result = "mov.b32 o0, {h0,h1}; mov.b32 o1, {h2,h3};" if unit == "v4.b8" else result
            for mode in "zero", "clamp":
                form, case = f"b.{geometry}.{unit}.{mode}", Case("", size, flags | SURFACE, format="u32", channels=1)
                yield f"suld.{form}", replace(case, code=f"{scale} suld.{form} {registers}, [image, {place}]; {result}")
                yield f"sust.{form}", replace(case, code=f"{scale} {fill} sust.{form} [image, {place}], {registers};")
    for name in "u8", "s16", "u32", "f16", "f32", "unorm8x4", "snorm16x2":
        case = Case("", array_flags=SURFACE, format=name, channels=2 if "x2" in name else 4)
        yield f"sust.p {name}", replace(case, code="sust.p.2d.v4.b32.zero [image, {i,j}], {depth,lod,k,xx};")
        yield f"sust.p {name} one", replace(case, code="sust.p.2d.b32.clamp [image, {i,j}], {depth};")
    for form in (
        "b.add.2d.u32",
        "b.min.2d.s32",
        "b.max.2d.u32",
        "b.and.2d.b32",
        "b.or.2d.b32",
        "p.add.2d.b32",
        "p.min.2d.b32",
    ):
        code = f"mul.lo.s32 i, i, {4 if form[0] == 'b' else 1}; sured.{form}.zero [image, {{i,j}}], x;"
        yield f"sured.{form}", Case(code, array_flags=SURFACE, format="s32", channels=1)
    code = "mul.lo.s32 i, i, 8; mov.b64 d0, {x,y}; sured.b.add.2d.u64.clamp [image, {i,j}], d0;"
    yield "sured wide", Case(code, array_flags=SURFACE, format="u32", channels=2)
    code = "mul.lo.s32 i, i, 4; mul.lo.s32 layer, layer, 5; suld.b.a2d.b32.zero o0, [image, {layer,i,j,j}];"
    for geometry in "cube", "acube":
        yield f"suld {geometry}", Case(code, GEOMETRIES[geometry][0], GEOMETRIES[geometry][1] | SURFACE, channels=1)


def all_cases():
    cases = dict([*addressing(), *formats(), *mipmaps(), *gathers(), *surfaces()])
    for name in "2d mirror normalized linear", "u8 buffer", "pitch wrap True", "level bias", "suld.b.2d.b32.zero":
        cases[f"legacy {name}"] = replace(cases[name], legacy=True)
    return cases


# Each ends its context, and so runs in a process of its own.
FAULTS = {
    "outside a surface": Case("suld.b.2d.b32.trap o0, [image, {4000,0}];", array_flags=SURFACE),
    "misaligned in a surface": Case("suld.b.2d.b32.zero o0, [image, {2,0}];", array_flags=SURFACE),
}

# These come from the manual: the H100's driver refused kernels that ask an object for its levels and layers.
QUERIES = {
    "txq.width txq.height txq.array_size txq.num_mipmap_levels": [13, 6, 3, 3],
    "txq.level.width txq.level.height txq.normalized_coords txq.filter_mode": [6, 3, 1, 0],
    "txq.addr_mode_0 txq.addr_mode_1 txq.channel_data_type txq.channel_order": [1, 4, 0x10DE, 0x10B5],
    "suq.width suq.height suq.depth suq.channel_data_type": [7, 6, 5, 0x10DE],
}


def query_case(queries):
    code = "".join(
        f"{query}.b32 o{n}, [image]{', 1' * ('.level' in query)};" for n, query in enumerate(queries.split())
    )
    if queries.startswith("suq"):
        return Case(code, (7, 6, 5), SURFACE)
    return Case(code, (13, 6, 3), LAYERED, "mipmap", levels=3, flags=NORMALIZED, modes=("mirror", "border", "wrap"))
