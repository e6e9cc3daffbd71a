"""Copies and lifetimes of arrays, textures and references. pytest runs this file under Rewarp."""

import ctypes as c
import struct

import cuda_driver as cu
import pytest
from cuda_driver import Wide, call, cuda, make
from texture_calls import array, texture
from texture_cases import Case, fetch
from textures import kernel_of

INVALID_VALUE, INVALID_HANDLE, NOT_SUPPORTED = 1, 400, 801


@pytest.fixture(autouse=True, scope="module")
def context():
    cu.start()


def test_copies_of_one_dimension():
    first, second = (make("cuArrayCreate_v2", struct.pack("QQii", 8, 0, 1, 1)) for _ in range(2))
    memory, out = cu.upload(b"ABCD"), c.create_string_buffer(8)
    call("cuMemcpyHtoA_v2", first, Wide(0), b"abcdefgh", Wide(8))
    call("cuMemcpyDtoA_v2", first, Wide(2), memory, Wide(2))
    call("cuMemcpyHtoAAsync_v2", second, Wide(0), b"12345678", Wide(8), None)
    call("cuMemcpyAtoA_v2", second, Wide(4), first, Wide(1), Wide(3))
    call("cuMemcpyAtoD_v2", memory, second, Wide(3), Wide(4))
    call("cuMemcpyAtoH_v2", out, second, Wide(0), Wide(4))
    call("cuMemcpyAtoHAsync_v2", c.byref(out, 4), first, Wide(4), Wide(4), None)
    call("cuCtxSynchronize")
    assert (cu.download(memory, 4), out.raw) == (b"4bAB", b"1234efgh")


def test_destroying_gives_the_memory_back():
    total = c.byref(Wide())
    before = make("cuMemGetInfo_v2", total).value
    flat, mipmap = array(4096, 4096, 0, 0x20, 4), array(4096, 4096, 0, 0x20, 4, levels=3)
    level = make("cuMipmappedArrayGetLevel", mipmap, 1)
    assert cuda.cuMipmappedArrayGetMemoryRequirements(c.byref(cu.View()), mipmap, 0) == INVALID_VALUE
    call("cuArrayDestroy", flat)
    call("cuMipmappedArrayDestroy", mipmap)
    assert make("cuMemGetInfo_v2", total).value > before - (128 << 20)
    assert (
        cuda.cuArrayDestroy(flat)
        == cuda.cuArrayDestroy(level)
        == cuda.cuMipmappedArrayDestroy(mipmap)
        == INVALID_HANDLE
    )


def test_compressed_formats_are_refused():
    assert cuda.cuArray3DCreate_v2(c.byref(Wide()), c.byref(cu.ArrayDescription(4, 4, 0, 0x91, 4))) == NOT_SUPPORTED


def test_surface_object():
    resource = cu.Resource(0, array(4, 4, 0, 1, 1, 2))
    surface, out = make("cuSurfObjectCreate", c.byref(resource)), cu.upload(bytes(64))
    assert make("cuSurfObjectGetResourceDesc", surface, kind=cu.Resource).handle == resource.handle
    code = "istypep.surfref p, image; selp.b32 o0, 1, 0, p; istypep.texref p, image; selp.b32 o1, 1, 0, p;"
    cu.launch(cu.load(kernel_of(Case(code)).encode()), b"probe", 1, 1, surface, out, out)
    assert struct.unpack("2I", cu.download(out, 8)) == (1, 0)
    call("cuSurfObjectDestroy", surface)
    assert cuda.cuSurfObjectGetResourceDesc(c.byref(cu.Resource()), surface) == INVALID_VALUE


@pytest.mark.parametrize("legacy", [False, True])
def test_launches_keep_the_texture_that_they_were_given(legacy):
    count, module = 2000, cu.load(kernel_of(fetch("1d", result="u32", whole=True, legacy=legacy)).encode())
    numbers = cu.upload(b"".join(struct.pack("I508x", n) for n in range(count)))
    zeros, out, handles = cu.upload(bytes(64)), cu.upload(bytes(16 * count)), set()
    for n in range(count):
        address, handle = Wide(numbers.value + 512 * n), Wide()
        if legacy:
            make("cuTexRefSetAddress_v2", make("cuModuleGetTexRef", module, b"image"), address, Wide(4))
        else:
            handle = texture(cu.Resource(2, address, 3, 1, 4))
        cu.launch(module, b"probe", 1, 1, handle, zeros, Wide(out.value + 16 * n))
        call("cuTexObjectDestroy", handle)
        handles.add(handle.value)
        if n >= count / 2:
            call("cuCtxSynchronize")
    assert struct.unpack(f"{4 * count}I", cu.download(out, 16 * count))[::4] == tuple(range(count))
    assert len(handles) < count


def test_reference_reads_back():
    reference, mipmap = make("cuTexRefCreate"), array(4, 4, 0, 2, 2, levels=2)
    call("cuTexRefSetMipmappedArray", reference, mipmap, 1)
    call("cuTexRefSetMaxAnisotropy", reference, 4)
    call("cuTexRefSetMipmapLevelBias", reference, c.c_float(0.5))
    call("cuTexRefSetMipmapLevelClamp", reference, c.c_float(1), c.c_float(2))
    call("cuTexRefSetBorderColor", reference, (c.c_float * 4)(1, 2, 3, 4))
    most, channels = c.c_float(), c.c_int()
    assert make("cuTexRefGetMipmappedArray", reference).value == mipmap.value
    assert make("cuTexRefGetMaxAnisotropy", reference).value == 4
    assert make("cuTexRefGetMipmapLevelBias", reference, kind=c.c_float).value == 0.5
    assert (make("cuTexRefGetMipmapLevelClamp", c.byref(most), reference, kind=c.c_float).value, most.value) == (1, 2)
    assert list(make("cuTexRefGetBorderColor", reference, kind=c.c_float * 4)) == [1, 2, 3, 4]
    assert (make("cuTexRefGetFormat", c.byref(channels), reference).value, channels.value) == (2, 2)
    call("cuTexRefDestroy", reference)
    assert cuda.cuTexRefDestroy(reference) == INVALID_HANDLE
