"""Calls that create and describe arrays, textures and surfaces. Each gives the driver's code, or what it read back."""

import ctypes as c

import cuda_driver as cu
from cuda_driver import Wide, call, cuda, make


def array(*fields, levels=None):
    shape = c.byref(cu.ArrayDescription(*fields))
    return make("cuArray3DCreate_v2", shape) if levels is None else make("cuMipmappedArrayCreate", shape, levels)


def shape_of(handle):
    shape = make("cuArray3DGetDescriptor_v2", handle, kind=cu.ArrayDescription)
    return [getattr(shape, name) for name, _ in shape._fields_]


def texture(resource, view=None, **sampling):
    return make("cuTexObjectCreate", c.byref(resource), c.byref(cu.Sampling(**sampling)), view and c.byref(view))


def level_shapes(*fields, levels):
    mipmap, level = array(*fields, levels=levels), Wide()
    return [cuda.cuMipmappedArrayGetLevel(c.byref(level), mipmap, n) or shape_of(level) for n in range(6)]


def read_back(resource, view=None, **sampling):
    handle, found = texture(resource, view, **sampling), cu.View()
    same = make("cuTexObjectGetResourceDesc", handle, kind=cu.Resource).handle == resource.handle
    code = cuda.cuTexObjectGetResourceViewDesc(c.byref(found), handle)
    return [same, bytes(make("cuTexObjectGetTextureDesc", handle, kind=cu.Sampling))[:56].hex(), code, found.format]


def destroy_twice(name, handle):
    return [getattr(cuda, name)(handle), getattr(cuda, name)(handle)]


def fresh_reference():
    module = cu.load(b".version 7.8\n.target sm_80\n.address_size 64\n.global .texref t;\n"
                     b".entry k(.param .u64 p) { .reg .b32 r<4>; .reg .b64 a; ld.param.u64 a, [p];"
                     b" tex.1d.v4.u32.s32 {r0,r1,r2,r3}, [t, {0}]; st.global.u32 [a], r0; }")  # fmt: skip
    reference, value = make("cuModuleGetTexRef", module, b"t"), Wide()
    names = "FilterMode", "MipmapFilterMode", "Flags", "MaxAnisotropy", "Array", "MipmappedArray", "Address_v2"
    answers = [getattr(cuda, f"cuTexRefGet{name}")(c.byref(value), reference) or value.value for name in names]
    answers.append(make("cuTexRefGetAddressMode", reference, 0).value)
    answers.append(cuda.cuTexRefSetAddressMode(reference, 3, 0))
    answers.append(cuda.cuModuleGetTexRef(c.byref(value), module, b"missing"))
    answers.append(cuda.cuModuleGetSurfRef(c.byref(value), module, b"t"))
    memory = cu.upload(bytes(range(1, 201)) * 8)
    cu.launch(module, b"k", 1, 1, memory)
    answers.append(cu.download(memory, 4).hex())
    call("cuTexRefSetFormat", reference, 3, 1)
    answers.append(make("cuTexRefSetAddress_v2", reference, Wide(memory.value + 520), Wide(64)).value)
    answers.append(make("cuTexRefGetAddress_v2", reference).value - memory.value)
    cu.launch(module, b"k", 1, 1, memory)
    return [*answers, cu.download(memory, 4).hex()]


def all_calls():
    shapes = [
        (0, 0, 0, 1, 1), (4, 0, 4, 1, 1), (4, 4, 0, 1, 3), (4, 4, 0, 7, 1), (4, 4, 0, 1, 1, 1), (4, 4, 5, 1, 1, 4),
        (4, 5, 6, 1, 1, 4), (4, 4, 12, 1, 1, 4), (4, 4, 8, 1, 1, 5), (4, 4, 4, 1, 1, 8), (4, 0, 0, 1, 1, 8),
        (4, 4, 0, 1, 1, 0x1000), (131072, 0, 0, 1, 1), (131073, 0, 0, 1, 1), (32769, 0, 0, 1, 1, 2),
        (1, 65537, 0, 1, 1),
        (1, 1, 16385, 1, 1), (1, 1, 32769, 1, 1), (16385, 1, 1, 1, 1), (1, 1, 2049, 1, 1, 1), (4, 4, 0, 0xC2, 1),
        (4, 4, 0, 0xC2, 4), (4, 4, 1, 0x20, 2, 3), (32769, 1, 0, 1, 1, 8),
    ]  # fmt: skip
    for fields in shapes:
        yield f"array {fields}", lambda fields=fields: shape_of(array(*fields))
    for *fields, levels in (9, 4, 0, 1, 1, 0, 99), (9, 4, 0, 1, 1, 0, 0), (4, 2, 9, 1, 1, 0, 9), (4, 2, 9, 1, 1, 1, 9):
        yield f"levels {fields} {levels}", lambda fields=fields, levels=levels: level_shapes(*fields, levels=levels)
    memory = cu.upload(bytes(4096)).value
    plain, integers = cu.Resource(0, array(8, 8, 0, 0x20, 1)), cu.Resource(0, array(8, 8, 0, 1, 4))
    resources = {
        "misaligned buffer": (2, memory + 4, 1, 1, 64), "empty buffer": (2, memory, 1, 1, 0),
        "null buffer": (2, 0, 1, 1, 64), "buffer beyond its allocation": (2, memory, 1, 1, 1 << 24),
        "huge buffer": (2, memory, 1, 1, 1 << 40), "three channels": (2, memory, 1, 3, 63),
        "odd pitch": (3, memory, 1, 1, 8, 8, 24), "short pitch": (3, memory, 0x20, 4, 8, 8, 32),
        "misaligned pitch": (3, memory + 32, 1, 1, 8, 8, 32), "no rows": (3, memory, 1, 1, 8, 0, 32),
        "unknown resource": (4, memory), "null array": (0, 0),
    }  # fmt: skip
    for name, fields in resources.items():
        yield name, lambda fields=fields: bool(texture(cu.Resource(*fields)))
    yield "filtered integers", lambda: bool(texture(integers, filter=1, flags=1))
    yield "unknown filter", lambda: bool(texture(plain, filter=2))
    yield "unknown mode", lambda: bool(texture(plain, address=(4, 0, 0)))
    yield "unknown flags", lambda: bool(texture(plain, flags=0x1000))
    yield "view of another size", lambda: bool(texture(plain, cu.View(22, 4, 4)))
    yield "view of wider elements", lambda: bool(texture(plain, cu.View(24, 8, 8)))
    yield "view of missing levels", lambda: bool(texture(plain, cu.View(22, 8, 8, 0, 0, 3)))
    yield "view of a buffer", lambda: bool(texture(cu.Resource(2, memory, 1, 1, 64), cu.View(1, 64)))
    yield "read back", lambda: read_back(plain, address=(0, 2, 3), filter=1, border=(1, 2, 3, 4), bias=0.5, most=2)
    yield "read back a view", lambda: read_back(plain, cu.View(3, 8, 8), flags=2)
    yield "surface without the flag", lambda: bool(make("cuSurfObjectCreate", c.byref(plain)))
    yield "surface of a buffer", lambda: bool(make("cuSurfObjectCreate", c.byref(cu.Resource(2, memory, 1, 1, 64))))
    yield "destroy a texture twice", lambda: destroy_twice("cuTexObjectDestroy", texture(plain))
    yield (
        "destroy null",
        lambda: [getattr(cuda, f"cu{what}Destroy")(Wide(0)) for what in ("TexObject", "SurfObject", "Array")],
    )
    yield "describe null", lambda: bool(make("cuTexObjectGetResourceDesc", Wide(0), kind=cu.Resource))
    yield (
        "flat description of a volume",
        lambda: bool(make("cuArrayGetDescriptor_v2", array(4, 4, 4, 1, 1), kind=cu.View)),
    )
    yield "plane", lambda: bool(make("cuArrayGetPlane", Wide(plain.handle), 0))
    yield "requirements", lambda: bool(make("cuArrayGetMemoryRequirements", Wide(plain.handle), 0, kind=cu.View))
    yield "copy beyond", lambda: cuda.cuMemcpyHtoA_v2(array(8, 0, 0, 1, 1), Wide(4), bytes(8), Wide(8))
    yield "reference", fresh_reference
    yield (
        "destroy a level",
        lambda: cuda.cuArrayDestroy(make("cuMipmappedArrayGetLevel", array(4, 4, 0, 1, 1, levels=2), 1)),
    )


def answer(attempt):
    try:
        return attempt()
    except cu.DriverError as error:
        return error.args[0]
