"""A case's random choices. Each is a hash of the case and its own name, so none depends on another, or on a library."""

import hashlib
import zlib
from collections import Counter

import numpy as np

from .numbers import encode, is_complex, largest, part_type


class Names:
    """Numbers the repeats of a name: x, x#2, x#3."""

    def __init__(self):
        self.uses = Counter()

    def unique(self, name):
        self.uses[name] += 1
        return name if self.uses[name] == 1 else f"{name}#{self.uses[name]}"


class Draws:
    def __init__(self, key, index):
        self.index = index
        self.chosen = {}
        # A checksum after each draw, by which a replay sees that a family has changed since it was recorded.
        self.checksums = [0]
        self._key = f"{key}/{index}"
        self._names = Names()
        self._turns = 1

    def _words(self, name, count):
        return np.frombuffer(hashlib.shake_128(f"{self._key}/{name}".encode()).digest(4 * count), "<u4").astype("i8")

    def _check(self, data):
        self.checksums.append(zlib.crc32(data, self.checksums[-1]))

    def _choose(self, name, value):
        self.chosen[name] = value
        self._check(str(value).encode())
        return value

    def note(self, name, value):
        """Names something that follows from the draws, for reports and for the list of differences."""
        self.chosen[name] = value
        return value

    def pick(self, name, options):
        name, options = self._names.unique(name), list(options)
        return self._choose(name, options[self._words(name, 1)[0] % len(options)])

    def each(self, name, options):
        """Takes the options in turn from case to case. Several such draws go through every combination."""
        options = list(options)
        value = options[self.index // self._turns % len(options)]
        self._turns *= len(options)
        return self._choose(self._names.unique(name), value)

    def integer(self, name, low, high):
        """Both ends are included."""
        name = self._names.unique(name)
        return self._choose(name, low + int(self._words(name, 1)[0]) % (high - low + 1))

    def chance(self, name, probability=0.5):
        name = self._names.unique(name)
        return self._choose(name, bool(self._words(name, 1)[0] < probability * 2**32))

    def permutation(self, name, count):
        order = np.argsort(self._words(self._names.unique(name), count), kind="stable")
        self._check(order.astype("<i8").tobytes())
        return order

    def values(self, name, dtype, shape, low=-2, high=2, step=None, edges=0.0, edge_values=None):
        """Multiples of `step` from `low` to `high`. The default of 1/8 keeps short sums exact, and answers small.

        The fraction `edges` of them are `edge_values` instead: by default NaN, the infinities, -0 and the largest.
        """
        name, part = self._names.unique(name), part_type(dtype)
        integral = part.kind in "iu"
        step = step or (1 if integral else 0.125)
        count = int(np.prod(shape)) * (2 if is_complex(dtype) else 1)
        numbers = low + self._words(name, count) % (round((high - low) / step) + 1) * step
        if edges:
            if edge_values is None and integral:
                edge_values = [np.iinfo(part).min, np.iinfo(part).max, 0]
            elif edge_values is None:
                edge_values = [np.nan, np.inf, -np.inf, -0.0, largest(part), -largest(part)]
            special = np.array(edge_values)[self._words(f"{name}/which", count) % len(edge_values)]
            numbers = np.where(self._words(f"{name}/edge", count) < edges * 2**32, special, numbers)
        array = encode(numbers, part).view(dtype).reshape(shape)
        self._check(array.tobytes())
        return array
