"""As much of CUDA's driver API as these tests need, through ctypes."""

import ctypes as c
import functools

cuda = c.CDLL("libcuda.so.1")
Wide = c.c_uint64


class DriverError(Exception):
    """Its argument is the driver's code."""


def call(name, *arguments):
    if code := getattr(cuda, name)(*arguments):
        raise DriverError(code)


def make(name, *arguments, kind=Wide):
    """Calls a function whose first parameter takes its result."""
    result = kind()
    call(name, c.byref(result), *arguments)
    return result


def record(**fields):
    return type("Record", (c.Structure,), {"_fields_": list(fields.items())})


ArrayDescription = record(width=Wide, height=Wide, depth=Wide, format=c.c_int, channels=c.c_int, flags=c.c_int)
# A linear resource has its size in `width`.
Resource = record(
    kind=c.c_int, handle=Wide, format=c.c_int, channels=c.c_int, width=Wide, height=Wide, pitch=Wide, rest=Wide * 12
)
Sampling = record(
    address=c.c_int * 3, filter=c.c_int, flags=c.c_int, anisotropy=c.c_int, mip_filter=c.c_int, bias=c.c_float,
    least=c.c_float, most=c.c_float, border=c.c_float * 4, rest=c.c_int * 12,
)  # fmt: skip
View = record(
    format=c.c_int, width=Wide, height=Wide, depth=Wide, first_level=c.c_int, last_level=c.c_int, first_layer=c.c_int,
    last_layer=c.c_int, rest=c.c_int * 16,
)  # fmt: skip
CopyEnd = record(position=Wide * 4, kind=c.c_int, host=c.c_void_p, device=Wide, array=Wide, rest=Wide * 3)
Copy = record(source=CopyEnd, destination=CopyEnd, extent=Wide * 3)


def start():
    call("cuInit", 0)
    call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))


def upload(data):
    address = make("cuMemAlloc_v2", Wide(len(data)))
    call("cuMemcpyHtoD_v2", address, bytes(data), Wide(len(data)))
    return address


def download(address, size):
    data = c.create_string_buffer(size)
    call("cuMemcpyDtoH_v2", data, address, Wide(size))
    return data.raw


def copy_array(array, element_bytes, source=None):
    """Fills the array with `source(size)`, or without a source reads it."""
    shape = make("cuArray3DGetDescriptor_v2", array, kind=ArrayDescription)
    extent = shape.width * element_bytes, shape.height or 1, shape.depth or 1
    size = extent[0] * extent[1] * extent[2]
    data = c.create_string_buffer(source(size) if source else b"", size)
    ends = [CopyEnd(kind=1, host=c.addressof(data), rest=(0, *extent[:2])), CopyEnd(kind=3, array=array)]
    call("cuMemcpy3D_v2", c.byref(Copy(*(ends if source else ends[::-1]), extent)))
    return data.raw


@functools.cache
def load(image):
    return make("cuModuleLoadData", image)


def launch(module, name, blocks, threads, *arguments):
    pointers = (c.c_void_p * len(arguments))(*map(c.addressof, arguments))
    call(
        "cuLaunchKernel",
        make("cuModuleGetFunction", module, name),
        blocks,
        1,
        1,
        threads,
        1,
        1,
        0,
        None,
        pointers,
        None,
    )
