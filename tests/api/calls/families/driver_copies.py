"""The driver's copies and fills, between all kinds of memory."""

import numpy as np
from oracle import OUT, family

from ._driver import DEVICE, LOCATIONS, ON_DEVICE, ON_HOST, Array, Gate, Memory, new_graph, new_stream, run_graph

LINEAR = ["cuMemcpy", "cuMemcpyAsync", "cuMemcpyPeer", "cuMemcpyPeerAsync"]
LINEAR += [f"cuMemcpy{way}{when}_v2" for way in ("HtoD", "DtoH", "DtoD") for when in ("", "Async")]
PITCHED = ["cuMemcpy2D_v2", "cuMemcpy2DUnaligned_v2", "cuMemcpy2DAsync_v2", "cuMemcpy3D_v2", "cuMemcpy3DAsync_v2"]
PITCHED += ["cuMemcpy3DPeer", "cuMemcpy3DPeerAsync", "cuGraphAddMemcpyNode"]
HOST, ON_A_DEVICE, ARRAY, UNIFIED = 1, 2, 3, 4


def with_stream(c, name):
    return [new_stream(c)] if "Async" in name else []


def copy_linear(c, name, to, source, size, stream):
    ends = [to, c.context, source, c.context] if "Peer" in name else [to, source]
    return c.attempt[name](*ends, size, *stream)


@family(cases=300)
def linear(c):
    name = c.each("function", LINEAR)
    to = Memory(c, c.pick("to", ON_DEVICE + ON_HOST), 600)
    source = Memory(c, c.pick("from", ON_DEVICE + ON_HOST), 600, is_source=True)
    start, offset, size = c.integer("start", 0, 40), c.integer("offset", 0, 40), c.pick("size", [0, 1, 7, 64, 333])
    past = c.pick("past", ["", "", "", "", "to", "from"])
    if past == "to" and to.kind not in ("pageable", "mapped"):
        start = 601 - max(size, 2)
    if past == "from" and source.kind not in ("pageable", "mapped"):
        offset = 601 - max(size, 2)
    c.note("overrun", {"to": to.kind, "from": source.kind}.get(past))
    copy_linear(c, name, to.address + start, source.address + offset, size, with_stream(c, name))
    c.same("to", to.read())


def pitched_end(c, end, extent, flat, is_source):
    """One end of a copy, and its fields in a description."""
    kind = c.pick(end, ["device", "device", "array", "pageable", "pinned", "managed"])
    x, y = c.pick(f"{end}X", [0, 0, 4, 3, 16]), c.pick(f"{end}Y", [0, 0, 1, 2])
    z = 0 if flat else c.pick(f"{end}Z", [0, 0, 1])
    pitch = c.pick(f"{end}Pitch", [0, extent[0], extent[0] + x, extent[0] + x, 32, 32, 32, 32, 32, 33, 0, 4])
    height = c.pick(f"{end}Height", [0, extent[1], extent[1] + y, extent[1] + y, 6, 6, 6, 6, 0, 1])
    fields = {"XInBytes": x, "Y": y, "Pitch": pitch} | ({} if flat else {"Z": z, "Height": height})
    if kind == "array":
        sides = c.pick(f"{end}Sides", [(32, 6, 4), (32, 6, 4), (32, 6, 0), (32, 6, 0), (32, 0, 0), (3, 3, 0)])
        memory = Array(c, c.pick(f"{end}Element", [1, 4]), sides, is_source)
        fields |= {"MemoryType": ARRAY, "Array": memory.handle}
    else:
        memory = Memory(c, kind, 1024, is_source)
        natural = HOST if kind in ON_HOST else ON_A_DEVICE
        said = c.pick(f"{end}Type", [natural] * 5 + [UNIFIED] * 2 + [HOST + ON_A_DEVICE - natural])
        fields |= {"MemoryType": said, "Host" if said == HOST else "Device": memory.address}
    return memory, {end + name: value for name, value in fields.items()}


@family(cases=1200)
def pitched(c):
    name = c.each("function", PITCHED)
    flat = "2D" in name
    extent = [c.pick("width", [4, 8, 12, 7, 16] * 4 + [0]), c.pick("height", [1, 2, 3] * 6 + [0])]
    extent += [] if flat else [c.pick("depth", [1, 1, 2, 3] * 5 + [0])]
    to, description = pitched_end(c, "dst", extent, flat, is_source=False)
    description |= pitched_end(c, "src", extent, flat, is_source=True)[1]
    description |= dict(zip(("WidthInBytes", "Height", "Depth"), extent))
    if "Peer" in name:
        description |= {"srcContext": c.context, "dstContext": c.context}
    if "Graph" in name:
        graph = new_graph(c)
        c[name](OUT, graph, None, 0, [description], c.context)
        run_graph(c, graph)
    else:
        c[name]([description], *with_stream(c, name))
    c.same("to", to.read())


@family(cases=210)
def array_rows(c):
    way, when = c.each(
        "function", [(w, "") for w in ("HtoA", "AtoH", "DtoA", "AtoD", "AtoA")] + [("HtoA", "Async"), ("AtoH", "Async")]
    )
    name, ends, arguments = f"cuMemcpy{way}{when}_v2", [], []
    for end, letter in (("to", way[-1]), ("from", way[0])):
        if letter == "A":
            sides = c.pick(f"{end}Sides", [(40, 0, 0), (40, 0, 0), (40, 3, 0), (8, 3, 0), (40, 2, 2)])
            ends.append(Array(c, c.pick(f"{end}Element", [1, 4]), sides, end == "from"))
            arguments += [ends[-1].handle, c.pick(f"{end}Offset", [0, 0, 4, 8, 3, 36, 44])]
        else:
            ends.append(Memory(c, c.pick(end, ON_HOST if letter == "H" else ON_DEVICE), 200, end == "from"))
            arguments.append(ends[-1].address + c.pick(f"{end}Offset", [0, 4, 1]))
    c[name](*arguments, c.pick("size", [0, 4, 4, 8, 20, 5, 40, 48]), *with_stream(c, name))
    c.same("to", ends[0].read())


def batch_stream(c):
    return {"own": new_stream(c), "legacy": 0, "thread": 2}[c.pick("stream", ["own"] * 8 + ["legacy", "thread"])]


@family(cases=120)
def batch(c):
    name, count = (
        c.each("function", ["cuMemcpyBatchAsync", "cuMemcpyBatchAsync_v2"]),
        c.pick("count", [1, 2, 3, 3, 3, 0]),
    )
    to = Memory(c, c.pick("to", ON_DEVICE + ON_HOST), 256)
    source = Memory(c, c.pick("from", ON_DEVICE + ON_HOST), 256, is_source=True)
    sizes = [c.pick("size", [1, 9, 33, 64, 17] * 4 + [0]) for _ in range(3)]
    c.note("empty", 0 in sizes[:count])
    starts = c.pick("starts", [[0]] * 5 + [[0, 1], [0, 1], [0, 2], [1], [0, 0]])
    attributes = [
        {
            "srcAccessOrder": c.pick("order", [1, 2, 3] * 4 + [0, 4]),
            "flags": c.pick("flags", [0] * 8 + [1, 1, 64]),
            "dstLocHint": LOCATIONS[c.pick("hint", ["none"] * 4 + list(LOCATIONS))],
        }
        for _ in starts
    ]
    ends = [[memory.address + 64 * i for i in range(3)] for memory in (to, source)]
    stream = batch_stream(c)
    failed = [] if name.endswith("_v2") else [np.zeros(1, "i8")]
    c.attempt[name](*ends, sizes, count, attributes, starts, len(starts), *failed, stream)
    c.value("failed", failed)
    c.same("to", to.read())


def batch_operand(c, end, is_source):
    kind = c.pick(end, ["device", "array", "pageable", "pinned"])
    if kind == "array":
        memory = Array(
            c, c.pick(f"{end}Element", [1, 4]), c.pick(f"{end}Sides", [(6, 4, 3), (6, 4, 3), (6, 4, 0)]), is_source
        )
        offset = {axis: c.pick(end + axis, [0, 0, 0, 1]) for axis in "xyz"}
        return memory, {"type": 2, "op": {"array": {"array": memory.handle, "offset": offset}}}
    memory = Memory(c, kind, 512, is_source)
    layout = {
        "rowLength": c.pick(f"{end}Row", [0, 0, 5, 7, 7, 2]),
        "layerHeight": c.pick(f"{end}Layer", [0, 0, 3, 4, 1]),
    }
    return memory, {"type": 1, "op": {"ptr": {"ptr": memory.address, "locHint": DEVICE, **layout}}}


@family(cases=160)
def batch_3d(c):
    name = c.each("function", ["cuMemcpy3DBatchAsync", "cuMemcpy3DBatchAsync_v2"])
    (to, dst), (_, src) = batch_operand(c, "to", False), batch_operand(c, "from", True)
    extent = {side: c.pick(side, [1, 2, 3] * 8 + [0]) for side in ("width", "height", "depth")}
    c.note("empty", 0 in extent.values())
    copy = {"dst": dst, "src": src, "extent": extent, "srcAccessOrder": c.pick("order", [1, 2, 3] * 4 + [0])}
    copy["flags"] = c.pick("copyFlags", [0] * 8 + [1, 64])
    stream = batch_stream(c)
    failed = [] if name.endswith("_v2") else [np.zeros(1, "i8")]
    c.attempt[name](1, [copy], *failed, c.pick("flags", [0] * 12 + [1]), stream)
    c.value("failed", failed)
    c.same("to", to.read())


@family(cases=360)
def fills(c):
    bits, shape, when = c.each("bits", [8, 16, 32]), c.each("shape", ["", "2D"]), c.each("when", ["_v2", "Async"])
    name = f"cuMemsetD{'2D' if shape else ''}{bits}{when}"
    to = Memory(c, c.pick("to", ON_DEVICE + ON_HOST + ["device"] * 3), 400)
    starts = [0, 0, 4, 8, 2, 1] + [392] * (to.kind not in ("pageable", "mapped"))
    address, width = to.address + c.pick("start", starts), c.pick("width", [1, 3, 3, 8, 8, 0])
    value = 0x89ABCDEF % (1 << bits)
    if shape:
        pitch = c.pick("pitch", [32, 32, 36, width * bits // 8, 34, 33, 2, 0])
        c[name](address, pitch, value, width, c.pick("height", [1, 2, 5, 5, 0]), *with_stream(c, name))
    else:
        c[name](address, value, width, *with_stream(c, name))
    c.same("to", to.read())


def may_wait(name, to, source):
    """Whether NVIDIA's driver or ours makes the call wait for its stream."""
    if "Memset" in name:
        return "Async" not in name and to != "device"
    if "batch" in name:
        return name == "batch2" or (source == "pageable" and to not in ON_HOST)
    if "Async" in name:
        return to == "pageable" or (to in ON_HOST and source in ON_HOST)
    return (to, source) != ("device", "device")


@family(cases=250)
def completion(c):
    """Whether a call waits for its stream, and whether it has read its source by then."""
    kinds = ["device", "managed", *ON_HOST]
    to, source = Memory(c, c.each("to", kinds), 64), Memory(c, c.each("from", kinds), 64, is_source=True)
    name = c.each(
        "function",
        [
            "cuMemcpy",
            "cuMemcpyAsync",
            "cuMemcpy2D_v2",
            "cuMemcpy2DAsync_v2",
            "cuMemcpy3DAsync_v2",
            "cuMemsetD8_v2",
            "cuMemsetD8Async",
            "batch1",
            "batch2",
            "batch3",
        ],
    )
    stream = [new_stream(c)] if "Async" in name or "batch" in name else []
    # A call that does not wait is never mistaken for one that does, however slow the machine.
    gate = Gate(c, stream[0] if stream else None, 0.03 if may_wait(name, to.kind, source.kind) else 20)
    if "batch" in name:
        c.cuMemcpyBatchAsync_v2(
            [to.address], [source.address], [64], 1, [{"srcAccessOrder": int(name[-1])}], [0], 1, *stream
        )
    elif "Memset" in name:
        c[name](to.address, 9, 64, *stream)
    elif name in LINEAR:
        c[name](to.address, source.address, 64, *stream)
    else:
        ends = {
            "dstMemoryType": UNIFIED,
            "dstDevice": to.address,
            "srcMemoryType": UNIFIED,
            "srcDevice": source.address,
        }
        extent = {"dstPitch": 16, "srcPitch": 16, "WidthInBytes": 8, "Height": 4} | (
            {"Depth": 1} if "3D" in name else {}
        )
        c[name]([ends | extent], *stream)
    c.value("waited", gate.passed)
    if source.kind in ON_HOST:
        source.on_host()[:] = 255
    gate.opened.set()
    c.value("first byte", to.read()[0])
