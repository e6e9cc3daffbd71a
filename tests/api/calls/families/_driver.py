"""What the driver's families share: memory of every kind, arrays, streams, kernels and graphs, freed with the case."""

import ctypes
import mmap
import threading

import numpy as np
from oracle import OUT

PAGE = 2 << 20
DEVICE = {"type": "CU_MEM_LOCATION_TYPE_DEVICE", "id": 0}
LOCATIONS = {
    "device": DEVICE,
    "host": {"type": "CU_MEM_LOCATION_TYPE_HOST"},
    "numa": {"type": "CU_MEM_LOCATION_TYPE_HOST_NUMA"},
    "current": {"type": "CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT"},
    "none": {},
    "missing": {"type": "CU_MEM_LOCATION_TYPE_DEVICE", "id": 77},
}
PHYSICAL = {"type": "CU_MEM_ALLOCATION_TYPE_PINNED", "location": DEVICE}
ON_DEVICE = ["device", "pool", "mapped", "managed"]
ON_HOST = ["pageable", "pinned", "registered"]
PTX = b""".version 7.0
.target sm_70
.address_size 64
.visible .global .b32 first[100];
.visible .global .b32 second[50] = {1};
.visible .const .b32 constant[30];
.visible .global .attribute(.managed) .b32 shared[20];
.visible .entry add(.param .u64 address, .param .u32 amount) {
  .reg .b64 %address;
  .reg .b32 %amount;
  ld.param.u64 %address, [address];
  ld.param.u32 %amount, [amount];
  red.global.add.u32 [%address], %amount;
}
.visible .entry store(.param .u64 address, .param .u32 value) {
  .reg .b64 %address;
  .reg .b32 %value;
  ld.param.u64 %address, [address];
  ld.param.u32 %value, [value];
  st.global.u32 [%address], %value;
}
"""


def must(result):
    """The results of a call that only prepares the case."""
    status, *results = result if isinstance(result, tuple) else (result,)
    assert status == 0, f"a preparing call returned {status}"
    return results[0] if len(results) == 1 else results


def owned(c, result, destroy):
    handle = must(result)
    c.defer(c.quiet[destroy], handle)
    return handle


def new_stream(c, flags=1):
    return owned(c, c.quiet.cuStreamCreate(OUT, flags), "cuStreamDestroy_v2")


def new_event(c):
    return owned(c, c.quiet.cuEventCreate(OUT, 0), "cuEventDestroy_v2")


def new_graph(c):
    return owned(c, c.quiet.cuGraphCreate(OUT, 0), "cuGraphDestroy")


def host_pages(c, size):
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    c.defer(pages.close)
    return ctypes.addressof(ctypes.c_char.from_buffer(pages))


def map_pages(c, access=3, reserved=1, skipped=0):
    start = must(c.quiet.cuMemAddressReserve(OUT, reserved * PAGE, 0, 0, 0))
    c.defer(c.quiet.cuMemAddressFree, start, reserved * PAGE)
    physical = owned(c, c.quiet.cuMemCreate(OUT, PAGE, [PHYSICAL], 0), "cuMemRelease")
    address = start + skipped * PAGE
    must(c.quiet.cuMemMap(address, PAGE, 0, physical, 0))
    c.defer(c.quiet.cuMemUnmap, address, PAGE)
    if access:
        must(c.quiet.cuMemSetAccess(address, PAGE, [{"location": DEVICE, "flags": access}], 1))
    return address


def allocate(c, kind, size):
    if kind == "device":
        return owned(c, c.quiet.cuMemAlloc_v2(OUT, size), "cuMemFree_v2")
    if kind == "managed":
        return owned(c, c.quiet.cuMemAllocManaged(OUT, size, 1), "cuMemFree_v2")
    if kind == "pool":
        return owned(c, c.quiet.cuMemAllocAsync(OUT, size, None), "cuMemFree_v2")
    if kind == "pinned":
        return owned(c, c.quiet.cuMemAllocHost_v2(OUT, size), "cuMemFreeHost")
    if kind == "mapped":
        return map_pages(c)
    address = host_pages(c, size)
    if kind == "registered":
        must(c.quiet.cuMemHostRegister_v2(address, size, 2))
        c.defer(c.quiet.cuMemHostUnregister, address)
    return address


def pattern(size):
    return (np.arange(size) % 251 + 1).astype("u1")


class Memory:
    """Bytes of some kind. A source holds a pattern without zeros, and a destination holds zeros."""

    def __init__(self, c, kind, size, is_source=False):
        self.c, self.kind, self.size, self.address = c, kind, size, allocate(c, kind, size)
        c.defer(c.quiet.cuCtxSynchronize)
        must(c.quiet.cuMemcpy(self.address, pattern(size) * np.uint8(is_source), size))
        c.sync()

    def read(self):
        self.c.sync()
        data = np.zeros(self.size, "u1")
        must(self.c.quiet.cuMemcpy(data.ctypes.data, self.address, self.size))
        return data

    def on_host(self):
        return np.ctypeslib.as_array((ctypes.c_ubyte * self.size).from_address(self.address))


class Array:
    """As Memory, for an array of elements of one or four bytes. A side that it lacks is zero."""

    kind = "array"

    def __init__(self, c, element, sides, is_source=False):
        self.c, self.extent = c, (sides[0] * element, sides[1] or 1, sides[2] or 1)
        description = dict(zip(("Width", "Height", "Depth"), sides), Format=1, NumChannels=element)
        self.handle = owned(c, c.quiet.cuArray3DCreate_v2(OUT, [description]), "cuArrayDestroy")
        c.defer(c.quiet.cuCtxSynchronize)
        self.copy(pattern(np.prod(self.extent)) * np.uint8(is_source), "src", "dst")
        c.sync()

    def copy(self, data, host, array):
        width, height, depth = self.extent
        ends = {f"{host}MemoryType": 1, f"{host}Host": data, f"{host}Pitch": width, f"{host}Height": height}
        ends |= {f"{array}MemoryType": 3, f"{array}Array": self.handle}
        must(self.c.quiet.cuMemcpy3D_v2([ends | {"WidthInBytes": width, "Height": height, "Depth": depth}]))
        return data

    def read(self):
        self.c.sync()
        return self.copy(np.zeros(np.prod(self.extent), "u1"), "dst", "src")


class Gate:
    """Holds a stream up until it is opened, or for some seconds."""

    def __init__(self, c, stream, seconds):
        self.opened, self.passed = threading.Event(), False

        def hold(_):
            self.opened.wait(seconds)
            self.passed = True

        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(hold)
        must(c.quiet.cuLaunchHostFunc(stream, self.callback, None))
        c.defer(c.quiet.cuCtxSynchronize)
        c.defer(self.opened.set)


MODULES = []


def module(c):
    if not MODULES:
        MODULES.append(must(c.quiet.cuModuleLoadData(OUT, PTX)))
    return MODULES[0]


def kernel(c, name):
    return must(c.quiet.cuModuleGetFunction(OUT, module(c), name.encode()))


def launching(c, address, value, name="add", blocks=1):
    """The parameters of a kernel node."""
    words = np.array([0, 0, address, value], "u8")
    words[:2] = words.ctypes.data + 16, words.ctypes.data + 24
    shape = {f"{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"} | {"gridDimX": blocks}
    return {"func": kernel(c, name), **shape, "kernelParams": words}


def launch(c, stream, address, value):
    parameters = launching(c, address, value)
    return c.attempt.cuLaunchKernel(parameters["func"], 1, 1, 1, 1, 1, 1, 0, stream, parameters["kernelParams"], None)


def instantiate(c, graph, flags=0):
    executable = c.cuGraphInstantiateWithFlags(OUT, graph, flags)
    c.defer(c.quiet.cuGraphExecDestroy, executable)
    return executable


def run_graph(c, graph):
    c.cuGraphLaunch(instantiate(c, graph), None)
    c.sync()


def position(handles, handle):
    """What stands for a handle in an answer."""
    return handles.index(handle) if handle in handles else "other" if handle else None
