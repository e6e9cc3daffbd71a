"""The driver's allocations, pools, mappings and arrays, and what can be asked about them."""

import os

import numpy as np
from oracle import OUT, family

from ._driver import (
    DEVICE,
    LOCATIONS,
    ON_DEVICE,
    ON_HOST,
    PAGE,
    PHYSICAL,
    Memory,
    allocate,
    host_pages,
    instantiate,
    map_pages,
    module,
    must,
    new_graph,
    new_stream,
    owned,
    position,
)

VARIABLES = ["first", "second", "constant", "shared"]
KINDS = [
    *ON_DEVICE,
    *ON_HOST,
    *VARIABLES,
    "read-only",
    "no-access",
    "reserved",
    "graph",
    "pitched",
    "combined",
    "host-pool",
    "read-only-host",
]
UNTOUCHED = 0x5555555555555555
SIZE = 1000


def allocate_in_graph(c, size):
    graph = new_graph(c)
    parameters = c.struct("CUDA_MEM_ALLOC_NODE_PARAMS", poolProps={"allocType": 1, "location": DEVICE}, bytesize=size)
    must(c.quiet.cuGraphAddMemAllocNode(OUT, graph, None, 0, parameters))
    c.cuGraphLaunch(instantiate(c, graph), None)
    c.defer(c.quiet.cuMemFree_v2, parameters.dptr)
    return parameters.dptr


def address_of_kind(c, kind):
    if kind in VARIABLES:
        return must(c.quiet.cuModuleGetGlobal_v2(OUT, None, module(c), kind.encode()))
    if kind in ("read-only", "no-access", "reserved"):
        return map_pages(c, access=int(kind != "no-access"), reserved=4, skipped=1) + PAGE * (kind == "reserved")
    if kind == "graph":
        return allocate_in_graph(c, SIZE)
    if kind == "pitched":
        address, pitch = c.cuMemAllocPitch_v2(OUT, OUT, 100, 3, 4)
        c.defer(c.quiet.cuMemFree_v2, address)
    elif kind == "combined":
        address = c.cuMemHostAlloc(OUT, SIZE, 7)
        c.defer(c.quiet.cuMemFreeHost, address)
    elif kind == "host-pool":
        address = c.cuMemAllocFromPoolAsync(OUT, SIZE, c.cuMemGetDefaultMemPool(OUT, [LOCATIONS["numa"]], 1), None)
        c.defer(c.quiet.cuMemFree_v2, address)
    elif kind == "read-only-host":
        address = host_pages(c, SIZE)
        c.cuMemHostRegister_v2(address, SIZE, "CU_MEMHOSTREGISTER_READ_ONLY")
        c.defer(c.quiet.cuMemHostUnregister, address)
    else:
        address = allocate(c, kind, SIZE)
    return address


def host_flags(c, address):
    """Without the portable flag, which NVIDIA's driver takes from the block that it carves an allocation from."""
    status, flags = c.attempt.cuMemHostGetFlags(OUT, address)
    return status or flags & ~1


def attribute_answer(c, name, word, base):
    """Takes out what differs from one process to the next."""
    if word in (0, UNTOUCHED):
        return word and "untouched"
    if name == "CONTEXT":
        return position([c.context], word)
    if name in ("BUFFER_ID", "MEMORY_BLOCK_ID", "MEMPOOL_HANDLE"):
        return "some"
    if name.endswith(("_POINTER", "_ADDR")):
        return word - base if abs(word - base) < 8 * PAGE else "elsewhere"
    return hex(word)


@family(cases=2 * len(KINDS))
def pointers(c):
    kind, offset = c.each("kind", KINDS), c.each("offset", [0, 40])
    base = address_of_kind(c, kind)
    c.sync()
    for constant in c.enum("CUpointer_attribute")[:21]:
        name = constant.removeprefix("CU_POINTER_ATTRIBUTE_")
        # NVIDIA's driver carves small allocations out of larger mappings.
        if name == "P2P_TOKENS" or (
            name.startswith("MAPPING") and kind not in ("mapped", "read-only", "no-access", "pageable", "reserved")
        ):
            continue
        one, many = np.array([UNTOUCHED], "u8"), np.array([UNTOUCHED], "u8")
        status = c.quiet.cuPointerGetAttribute(one, constant, base + offset)
        c.value(name, f"error {status}" if status else attribute_answer(c, name, int(one[0]), base))
        status = c.quiet.cuPointerGetAttributes(1, [constant], [many], base + offset)
        c.value(f"{name}S", f"error {status}" if status else attribute_answer(c, name, int(many[0]), base))
    status, start, size = c.quiet.cuMemGetAddressRange_v2(OUT, OUT, base + offset)
    c.value("range", f"error {status}" if status else [start - base, size])
    c.value("flags", host_flags(c, base + offset))
    status, alias = c.quiet.cuMemHostGetDevicePointer_v2(OUT, base + offset, 0)
    c.value("alias", f"error {status}" if status else alias - base)


@family(cases=42)
def pointer_settings(c):
    address = allocate(c, c.each("kind", ON_DEVICE + ON_HOST), SIZE) + c.pick("offset", [0, 8])
    attribute = c.pick("attribute", ["SYNC_MEMOPS"] * 5 + ["IS_MANAGED"])
    c.attempt.cuPointerSetAttribute(
        np.int32(c.pick("value", [0, 1, 1, 256])), f"CU_POINTER_ATTRIBUTE_{attribute}", address
    )
    word = np.zeros(2, "u4")
    c.attempt.cuPointerGetAttribute(word, "CU_POINTER_ATTRIBUTE_SYNC_MEMOPS", address)
    c.attempt.cuPointerGetAttributes(1, ["CU_POINTER_ATTRIBUTE_SYNC_MEMOPS"], [word[1:]], address)
    c.value("words", word)
    c.attempt.cuMemGetAddressRange_v2(None, None, address)
    c.attempt.cuMemHostGetDevicePointer_v2(OUT, address, c.pick("flags", [0, 0, 1]))


@family(cases=150)
def allocations(c):
    name = c.each(
        "function",
        [
            "cuMemAlloc_v2",
            "cuMemAllocManaged",
            "cuMemHostAlloc",
            "cuMemAllocHost_v2",
            "cuMemAllocPitch_v2",
            "cuMemAllocAsync",
        ],
    )
    size = c.pick("size", [0, 1, 100, 513, 70000] + [1 << 62] * (name != "cuMemAllocManaged"))
    if name == "cuMemAllocPitch_v2":
        address, pitch = c[name](
            OUT, OUT, size, c.pick("height", [0, 1, 3, 3]), c.pick("element", [4, 8, 16, 16, 1, 2])
        )
        c.value("pitch", pitch)
    elif name in ("cuMemAllocManaged", "cuMemHostAlloc"):
        address = c[name](OUT, size, c.pick("flags", [0, 1, 1, 2, 2, 3, 4, 7, 8]))
    else:
        address = c[name](OUT, size, *[None] * ("Async" in name))
    c.defer(c.quiet.cuMemFreeHost if "Host" in name else c.quiet.cuMemFree_v2, address)
    c.value("placed", [address != 0, address % 256])
    c.value("flags", host_flags(c, address))
    free, total = c.cuMemGetInfo_v2(OUT, OUT)
    c.holds("free memory", 0 < free <= total)


@family(cases=90)
def freeing(c):
    kind = c.each("kind", [*ON_DEVICE, *ON_HOST, "second", "graph"])
    name = c.each(
        "function", ["cuMemFree_v2", "cuMemFreeHost", "cuMemFreeAsync", "cuMemHostUnregister", "cuMemHostRegister_v2"]
    )
    address = address_of_kind(c, kind) + c.each("offset", [0, 16])
    c.sync()
    if name == "cuMemHostRegister_v2":
        c[name](address, 16, 0)
        c.cuMemHostUnregister(address)
    else:
        c[name](address, *[None] * ("Async" in name))


@family(cases=50)
def registering(c):
    base, read_only = host_pages(c, 4 * 4096), c.pick("read-only", [0, 0, 8])
    name = c.each("function", ["cuMemHostRegister_v2", "cuMemHostRegister_v2", "cuMemHostRegister"])
    for _ in range(3):
        start, size = c.pick("start", [0, 100, 200, 4096, 8192]), c.pick("size", [100, 100, 4096, 5000, 0])
        if not c.attempt[name](base + start, size, read_only | c.pick("flags", [0, 0, 1, 2, 3, 16])):
            c.defer(c.quiet.cuMemHostUnregister, base + start)
    for probe in (0, 99, 100, 150, 4095, 4096, 9000):
        c.value(f"flags at {probe}", c.quiet.cuMemHostGetFlags(OUT, base + probe))
    c.attempt.cuMemHostUnregister(base + c.pick("freed", [0, 100, 4096, 50]))


def pool_attribute(c, pool, number):
    word = np.array([UNTOUCHED], "u8")
    return c.attempt.cuMemPoolGetAttribute(pool, number, word) or hex(word[0])


@family(cases=120)
def pools(c):
    location = LOCATIONS[c.each("location", LOCATIONS)]
    kind = c.pick("type", [1, 1, 1, 1, 2, 0])
    properties = {"allocType": kind, "location": location, "handleTypes": c.pick("handles", [0, 0, 0, 1, 2])}
    pool = c.cuMemPoolCreate(
        OUT, [properties | {"maxSize": c.pick("limit", [0, 0, 64 << 20]), "usage": c.pick("usage", [0] * 7 + [64])}]
    )
    c.defer(c.quiet.cuMemPoolDestroy, pool)
    c.attempt.cuMemPoolSetAttribute(pool, c.integer("attribute", 0, 8), np.uint64(c.pick("value", [0, 0, 1, 5])))
    c.value("settings", [pool_attribute(c, pool, number) for number in (1, 2, 3, 4)])
    stream, size = new_stream(c), c.pick("size", [1, 1000, 5000])
    addresses = [c.cuMemAllocFromPoolAsync(OUT, size, pool, stream) for _ in range(2)]
    for address in addresses:
        c.value("used", [pool_attribute(c, pool, number) for number in (7, 8)])
        c.cuMemFreeAsync(address, stream)
    c.sync()
    c.cuMemPoolTrimTo(pool, 0)
    c.value("reserved", pool_attribute(c, pool, 5))
    user = LOCATIONS[c.pick("user", ["device", "device", "host", "numa", "missing"])]
    c.value("access", c.attempt.cuMemPoolGetAccess(OUT, pool, [user]))
    c.attempt.cuMemPoolSetAccess(pool, [{"location": user, "flags": c.pick("access", [3, 3, 0, 1])}], 1)
    c.value("access", c.attempt.cuMemPoolGetAccess(OUT, pool, [user]))


@family(cases=54)
def current_pools(c):
    location, kind = [LOCATIONS[c.each("location", LOCATIONS)]], c.each("type", [1, 2, 0])
    home = LOCATIONS[c.each("home", ["device", "numa", "host"])]
    default = c.cuMemGetDefaultMemPool(OUT, location, kind)
    c.value("of the device", default == c.cuDeviceGetDefaultMemPool(OUT, 0))
    c.attempt.cuMemPoolDestroy(default)
    pool = c.cuMemPoolCreate(OUT, [{"allocType": kind, "location": home}])
    c.attempt.cuMemSetMemPool(location, kind, pool)
    c.attempt.cuDeviceSetMemPool(0, pool)
    c.value(
        "current",
        [
            position([default, pool], each)
            for each in (c.cuMemGetMemPool(OUT, location, kind), c.cuDeviceGetMemPool(OUT, 0))
        ],
    )
    # NVIDIA's driver goes on naming a destroyed pool of the host's as the current one.
    for place in (location, [DEVICE]):
        c.cuMemSetMemPool(place, kind, c.cuMemGetDefaultMemPool(OUT, place, kind))
    c.cuMemPoolDestroy(pool)


@family(cases=8)
def shared_pools(c):
    properties = {"allocType": 1, "location": DEVICE, "handleTypes": c.each("handles", [1, 0])}
    pool, descriptor = c.cuMemPoolCreate(OUT, [properties]), np.zeros(1, "i4")
    c.defer(c.quiet.cuMemPoolDestroy, pool)
    address = c.cuMemAllocFromPoolAsync(OUT, SIZE, pool, None)
    c.defer(c.quiet.cuMemFree_v2, address)
    c.cuMemPoolExportToShareableHandle(descriptor, pool, c.each("type", [1, 2]), 0)
    c.defer(os.close, int(descriptor[0]))
    ticket = c.cuMemPoolExportPointer(OUT, address)
    imported = c.cuMemPoolImportFromShareableHandle(OUT, int(descriptor[0]), 1, 0)
    c.defer(c.quiet.cuMemPoolDestroy, imported)
    c.attempt.cuMemAllocFromPoolAsync(OUT, SIZE, imported, None)
    alias = c.cuMemPoolImportPointer(OUT, imported if c.each("into", [True, False]) else pool, ticket)
    c.defer(c.quiet.cuMemFree_v2, alias)
    word = np.zeros(1, "u4")
    c.cuMemsetD32_v2(address, 7, 1)
    c.cuMemcpyDtoH_v2(word, alias, 4)
    c.value("word", word)


@family(cases=90)
def physical_memory(c):
    properties = {
        "type": c.pick("type", [1] * 6 + [0, 2]),
        "location": LOCATIONS[c.each("location", [*LOCATIONS, "device", "device", "device"])],
    }
    properties["requestedHandleTypes"] = c.pick("handles", [0, 0, 1, 1, 2])
    properties["allocFlags"] = {"usage": c.pick("usage", [0] * 8 + [1, 64])}
    c.value("granularity", c.attempt.cuMemGetAllocationGranularity(OUT, [properties], c.pick("which", [0, 1, 1, 2])))
    physical = c.cuMemCreate(OUT, c.pick("size", [PAGE] * 6 + [0, 4096]), [properties], c.pick("flags", [0] * 9 + [1]))
    c.defer(c.quiet.cuMemRelease, physical)
    descriptor = np.zeros(1, "i4")
    for _ in range(2):
        read = c.cuMemGetAllocationPropertiesFromHandle(OUT, physical)
        c.value(
            "properties",
            [read.type, read.requestedHandleTypes, read.location.type, read.location.id, read.allocFlags.usage],
        )
        c.cuMemExportToShareableHandle(descriptor, physical, 1, 0)
        c.defer(os.close, int(descriptor[0]))
        physical = c.cuMemImportFromShareableHandle(OUT, int(descriptor[0]), 1)
        c.defer(c.quiet.cuMemRelease, physical)


@family(cases=30)
def reservations(c):
    size = c.pick("size", [PAGE, PAGE, 3 * PAGE, 0, 4096, 100])
    alignment, hint = (
        c.pick("alignment", [0, 0, 4096, 4 * PAGE, 3 * PAGE]),
        c.pick("hint", [0, 0, 0, 1 << 45, (1 << 45) + 8]),
    )
    address = c.cuMemAddressReserve(OUT, size, alignment, hint, c.pick("flags", [0] * 7 + [1]))
    c.holds("aligned", address % (alignment or 1) == 0)
    if c.attempt.cuMemAddressFree(address, c.pick("freed", [size, size, size + PAGE])):
        c.cuMemAddressFree(address, size)


@family(cases=120)
def mappings(c):
    """Random steps on a reservation of four pages, each followed by a look at every page."""
    base = c.cuMemAddressReserve(OUT, 4 * PAGE, 0, 0, 0)
    c.defer(c.quiet.cuMemAddressFree, base, 4 * PAGE)
    handles = [c.cuMemCreate(OUT, pages * PAGE, [PHYSICAL], 0) for pages in (1, 2)]
    for handle in handles:
        c.defer(c.quiet.cuMemRelease, handle)
    for page in range(4):
        for pages in (2, 1)[page == 3 :]:
            c.defer(c.quiet.cuMemUnmap, base + page * PAGE, pages * PAGE)
    for step in [
        "map",
        *(c.pick("step", ["map", "map", "access", "access", "access", "unmap", "use", "retain"]) for _ in range(5)),
    ]:
        address, size = base + c.integer("page", 0, 2) * PAGE, c.pick("pages", [1, 1, 2]) * PAGE
        if step == "map":
            c.attempt.cuMemMap(
                address,
                size,
                c.pick("offset", [0] * 24 + [PAGE]),
                handles[c.pick("handle", [size // PAGE - 1] * 18 + [0, 1])],
                0,
            )
        elif step == "access":
            c.attempt.cuMemSetAccess(address, size, [{"location": DEVICE, "flags": c.pick("flags", [3, 3, 1, 0])}], 1)
        elif step == "unmap":
            c.attempt.cuMemUnmap(address, size)
        elif step == "retain":
            status, handle = c.attempt.cuMemRetainAllocationHandle(OUT, address + 8)
            c.value("handle", status or [position(handles, handle), c.attempt.cuMemRelease(handle)])
        elif all(c.quiet.cuMemGetAccess(OUT, [DEVICE], address + at) == (0, 3) for at in (0, PAGE)):
            # Across the boundary of two pages, which may be two mappings.
            words = np.zeros(4, "u4")
            c.attempt.cuMemsetD32_v2(address + PAGE - 8, 5, 4)
            c.attempt.cuMemcpyDtoH_v2(words, address + PAGE - 8, 16)
            c.value("words", words)
        c.value("access", [c.attempt.cuMemGetAccess(OUT, [DEVICE], base + page * PAGE) for page in range(4)])


def range_attributes(c, address, size):
    outs = [np.full(3 if number == 3 else 1, 77, "i4") for number in range(1, 9)]
    c.attempt.cuMemRangeGetAttributes(outs, [out.nbytes for out in outs], list(range(1, 9)), 8, address, size)
    # The id of a location means something only for a device or a NUMA node.
    for kind, number in ((4, 5), (6, 7)):
        outs[number] *= outs[kind][0] in (1, 3)
    for number, out in enumerate(outs, start=1):
        c.value(f"attribute {number}", out)


@family(cases=150)
def advice(c):
    size = 4 * 65536
    memory, stream = Memory(c, c.pick("kind", ["managed"] * 9 + ["device", "pinned"]), size), new_stream(c)
    spans = [(0, size), (0, size), (0, 65536), (65536, 65536), (100, 8), (0, 0), (65536, size)]
    for _ in range(3):
        name = c.pick(
            "function",
            ["cuMemAdvise", "cuMemAdvise_v2", "cuMemAdvise_v2", "cuMemPrefetchAsync", "cuMemPrefetchAsync_v2"],
        )
        start, length = c.pick("span", spans)
        where = (
            c.struct("CUmemLocation", **LOCATIONS[c.pick("location", ["device", "host"] * 4 + ["none"])])
            if "_v2" in name
            else c.pick("device", [0, -1])
        )
        if "Advise" in name:
            c.attempt[name](memory.address + start, length, c.pick("advice", [1, 1, 2, 3, 3, 3, 4, 5, 5, 6, 0]), where)
        else:
            c.attempt[name](memory.address + start, length, where, *[0] * ("_v2" in name), stream)
    c.sync()
    start, length = c.pick("asked", spans)
    range_attributes(c, memory.address + start, length)
    c.attempt.cuMemRangeGetAttribute(
        np.zeros(4, "i4"), c.pick("room", [4, 4, 8, 2, 0]), c.integer("attribute", 0, 9), memory.address, size
    )


@family(cases=48)
def advice_in_batches(c):
    name = c.each(
        "function", ["cuMemPrefetchBatchAsync", "cuMemDiscardBatchAsync", "cuMemDiscardAndPrefetchBatchAsync"]
    )
    memory = Memory(c, c.pick("kind", ["managed"] * 5 + ["device"]), 2 * PAGE)
    stream = c.pick("stream", [1] * 5 + [0]) and new_stream(c)
    ranges = [
        [memory.address, memory.address + PAGE],
        [PAGE, c.pick("size", [PAGE] * 5 + [0, 100])],
        c.pick("count", [2, 2, 2, 1, 0]),
    ]
    places = (
        []
        if name == "cuMemDiscardBatchAsync"
        else [[LOCATIONS[c.pick("location", [*LOCATIONS, "device", "host"])]], [0], 1]
    )
    c[name](*ranges, *places, c.pick("flags", [0] * 7 + [1]), stream)
    c.attempt.cuStreamAttachMemAsync(
        stream, memory.address, c.pick("length", [0, 2 * PAGE, 8]), c.pick("attach", [1, 2, 4, 0])
    )


FORMATS = [1, 2, 3, 8, 9, 10, 0x10, 0x20] * 2 + [0xC0, 0xC2, 0xC4, 0xCB, 0, 4]


def array_description(c):
    sides = {
        side: c.pick(side, options)
        for side, options in (
            ("Width", [8, 8, 8, 5, 1, 0]),
            ("Height", [8, 8, 8, 3, 0, 0]),
            ("Depth", [0, 0, 0, 1, 6, 12]),
        )
    }
    return sides | {
        "Format": c.pick("format", FORMATS),
        "NumChannels": c.pick("channels", [1, 2, 4] * 3 + [3, 0]),
        "Flags": c.pick("flags", [0, 0, 0, 1, 2, 3, 4, 5, 8, 32, 1 << 20]),
    }


def observe_array(c, array):
    read = c.cuArray3DGetDescriptor_v2(OUT, array)
    c.value("shape", [read.Width, read.Height, read.Depth, read.Format, read.NumChannels, read.Flags])
    status, flat = c.attempt.cuArrayGetDescriptor_v2(OUT, array)
    c.value("flat shape", status or [flat.Width, flat.Height, flat.Format, flat.NumChannels])
    c.attempt.cuArrayGetPlane(OUT, array, 0)
    c.attempt.cuArrayGetMemoryRequirements(OUT, array, 0)
    c.attempt.cuArrayGetSparseProperties(OUT, array)


@family(cases=200)
def arrays(c):
    description = array_description(c)
    if c.each("flat", [False, False, False, True]):
        array = c.cuArrayCreate_v2(
            OUT, [{name: description[name] for name in ("Width", "Height", "Format", "NumChannels")}]
        )
    else:
        array = c.cuArray3DCreate_v2(OUT, [description])
    observe_array(c, array)
    c.cuArrayDestroy(array)


@family(cases=120)
def mipmaps(c):
    mipmap = c.cuMipmappedArrayCreate(OUT, [array_description(c)], c.pick("levels", [1, 2, 4, 4, 9, 0]))
    c.attempt.cuMipmappedArrayGetMemoryRequirements(OUT, mipmap, 0)
    c.attempt.cuMipmappedArrayGetSparseProperties(OUT, mipmap)
    status, level = c.attempt.cuMipmappedArrayGetLevel(OUT, mipmap, c.pick("level", [0, 0, 1, 1, 3, 4]))
    if not status:
        observe_array(c, level)
    c.cuMipmappedArrayDestroy(mipmap)


@family(cases=40)
def deferred_arrays(c):
    mipmapped, description = (
        c.each("mipmapped", [False, True]),
        {"Width": 16, "Height": 4, "Format": 1, "NumChannels": 1, "Flags": 0x80},
    )
    if mipmapped:
        whole = owned(c, c.attempt.cuMipmappedArrayCreate(OUT, [description], 2), "cuMipmappedArrayDestroy")
        needs, array = c.cuMipmappedArrayGetMemoryRequirements(OUT, whole, 0), c.cuMipmappedArrayGetLevel(OUT, whole, 1)
    else:
        whole = array = owned(c, c.attempt.cuArray3DCreate_v2(OUT, [description]), "cuArrayDestroy")
        needs = c.cuArrayGetMemoryRequirements(OUT, whole, 0)
    c.holds("needs", needs.size >= 64 and needs.size % needs.alignment == 0)
    pool = owned(
        c,
        c.attempt.cuMemCreate(OUT, 4 * PAGE, [PHYSICAL | {"allocFlags": {"usage": c.pick("usage", [1] * 7 + [0])}}], 0),
        "cuMemRelease",
    )
    change = {
        "resourceType": int(mipmapped),
        "resource": {"array": whole},
        "deviceBitMask": c.pick("devices", [1] * 9 + [0]),
    }
    offset = c.pick("offset", [0, 0, PAGE, PAGE, 4 * PAGE])
    mapping = change | {
        "memOperationType": 1,
        "memHandle": {"memHandle": pool},
        "offset": offset,
        "flags": c.pick("flags", [0] * 9 + [1]),
    }
    unmapping, read = change | {"memOperationType": 2}, np.zeros(8, "u1")
    c.cuMemMapArrayAsync([mapping], 1, None)
    c.cuMemcpyHtoA_v2(array, 0, np.arange(1, 9, dtype="u1"), 8)
    # The content belongs to the pool, and so comes back with it.
    for step in (unmapping, mapping):
        c.cuMemMapArrayAsync([step], 1, None)
    c.cuMemcpyAtoH_v2(read, array, 0, 8)
    c.value("content", read)
    c.cuMemMapArrayAsync([unmapping], 1, None)
    c.sync()
