"""The element types that numpy lacks, and conversions between any type and doubles."""

import numpy as np

BF16 = np.dtype([("bf16", "<u2")])
C16F = np.dtype([("re", "<f2"), ("im", "<f2")])
C16BF = np.dtype([("re_bf16", "<u2"), ("im_bf16", "<u2")])
PARTS = {C16F: np.dtype("f2"), C16BF: BF16, np.dtype("c8"): np.dtype("f4"), np.dtype("c16"): np.dtype("f8")}

# cudaDataType's values.
DATA_TYPES = {
    f"CUDA_{name}": np.dtype(dtype)
    for name, dtype in {
        **{"R_16F": "f2", "R_16BF": BF16, "R_32F": "f4", "R_64F": "f8"},
        **{"C_16F": C16F, "C_16BF": C16BF, "C_32F": "c8", "C_64F": "c16"},
        **{"R_8I": "i1", "R_8U": "u1", "R_32I": "i4", "R_32U": "u4", "R_64I": "i8"},
    }.items()
}


def part_type(dtype):
    """The type of a complex number's parts, or a real type itself."""
    return PARTS.get(np.dtype(dtype), np.dtype(dtype))


def is_complex(dtype):
    return np.dtype(dtype) in PARTS


def largest(dtype):
    return 2.0**127 if dtype == BF16 else float(np.finfo(dtype).max)


def encode(values, dtype):
    """Rounds numbers to the nearest of `dtype`."""
    values = np.asarray(values)
    if is_complex(dtype):
        parts = encode(np.stack([values.real, values.imag], axis=-1), part_type(dtype))
        return np.ascontiguousarray(parts).view(dtype).reshape(values.shape)
    if dtype != BF16:
        return values.astype(dtype)
    bits = values.astype("f4").view("u4").astype("u8")
    rounded = np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype("u2").view(BF16)


def decode(array):
    """An array of any type as doubles, or as complex doubles."""
    if is_complex(array.dtype):
        parts = decode(np.ascontiguousarray(array).reshape(-1).view(part_type(array.dtype)))
        return parts.view("c16").reshape(array.shape)
    if array.dtype == BF16:
        return (array.view("u2").astype("u4") << 16).view("f4").astype("f8")
    return array.astype("f8")
