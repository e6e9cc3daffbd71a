"""Signals and their layouts, for cuFFT and cuFFTW."""

import math

import numpy as np
from oracle import decode

from ._dense import dtype_of

KINDS = {
    "C2C": ("C_32F", "C_32F"),
    "R2C": ("R_32F", "C_32F"),
    "C2R": ("C_32F", "R_32F"),
    "Z2Z": ("C_64F", "C_64F"),
    "D2Z": ("R_64F", "C_64F"),
    "Z2D": ("C_64F", "R_64F"),
}


def draw_sizes(c, rank):
    options = [[1, 2, 3, 4, 6, 8, 11, 13, 16, 30], [1, 2, 3, 4, 5], [1, 2, 3, 4]][rank - 1]
    return [c.pick(f"n{d}", options) for d in range(rank)]


def stored_shape(sizes, own, other):
    """A real signal's spectrum has half of its last dimension."""
    return [*sizes[:-1], sizes[-1] // 2 + 1] if own[0] == "C" and other[0] == "R" else list(sizes)


def signal(c, sizes, batches, source, target):
    """The input. For a real result it is Hermitian, since NVIDIA leaves the result of any other undefined."""
    values = decode(c.values("signal", dtype_of(source), (batches, *sizes)))
    if target[0] == "R":
        axes = tuple(range(1, len(sizes) + 1))
        values = (values + np.roll(np.flip(values, axes), 1, axes).conj())[..., : sizes[-1] // 2 + 1]
    return values


def places(shape, batches, embedding, stride, distance):
    indices = np.indices((batches, *shape))
    steps = [distance, *(stride * math.prod(embedding[d + 1 :]) for d in range(len(shape)))]
    return sum(index * step for index, step in zip(indices, steps))


def packed_places(sizes, batches, own, other, in_place):
    shape = stored_shape(sizes, own, other)
    embedding = [*shape[:-1], shape[-1] // 2 * 2 + 2] if in_place and own[0] == "R" else shape
    return places(shape, batches, embedding, 1, math.prod(embedding))
