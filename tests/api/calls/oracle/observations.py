"""What a case sees. Each kind gives the JSON to store as `answer()`, and says how it `differs` from a stored answer."""

import hashlib
from dataclasses import dataclass

import numpy as np

from .numbers import BF16, decode, is_complex, part_type

TOLERANCES = {np.dtype("f2"): 4e-3, BF16: 3e-2, np.dtype("f4"): 2e-5, np.dtype("f8"): 1e-12}
LARGEST_STORED = 16384  # bytes; of more, only a digest is kept


@dataclass
class Value:
    value: object

    def answer(self):
        return self.value

    def differs(self, answer):
        return None if answer == self.value else f"{self.value!r}, NVIDIA's is {answer!r}"


class Status(Value):
    pass


class Invariant(Value):
    pass


def element_bytes(array):
    return array.view("u1").reshape(array.size, array.itemsize)


@dataclass
class Bits:
    """An array. Only the elements that differ from `initial` are stored, after a mask of them."""

    array: np.ndarray
    initial: np.ndarray
    nvidia_is_nonfinite = False  # wherever the last answer differed

    def answer(self):
        changed = (element_bytes(self.array) != element_bytes(self.initial)).any(axis=1)
        data = self.array[changed].tobytes()
        if type(self) is Bits and len(data) > LARGEST_STORED:
            return hashlib.sha256(self.array.tobytes()).hexdigest()[:16]
        return [np.packbits(changed).tobytes().hex(), data.hex()]

    def wrong_elements(self, expected):
        return (element_bytes(self.array) != element_bytes(expected)).any(axis=1)

    def differs(self, answer):
        if isinstance(answer, str):
            return None if answer == self.answer() else "the digest differs from NVIDIA's"
        changed = np.flatnonzero(np.unpackbits(np.frombuffer(bytes.fromhex(answer[0]), "u1")))
        data = bytes.fromhex(answer[1])
        if len(answer[0]) != (self.array.size + 7) // 8 * 2 or len(data) != changed.size * self.array.itemsize:
            return "the size differs from NVIDIA's"
        expected = self.initial.copy()
        expected[changed] = np.frombuffer(data, expected.dtype)
        wrong = np.flatnonzero(self.wrong_elements(expected))
        if wrong.size == 0:
            return None
        self.nvidia_is_nonfinite = not np.isfinite(decode(expected[wrong])).any()
        ours, theirs, before = (decode(array[wrong[:4]]).tolist() for array in (self.array, expected, self.initial))
        return f"{wrong.size} of {expected.size}, at {wrong[:4].tolist()}: {ours}, NVIDIA's are {theirs}, from {before}"


@dataclass
class Numbers(Bits):
    tolerance: float | None
    scale: float
    signed_zeros: bool
    any_nonfinite: bool

    def wrong_elements(self, expected):
        part, width = part_type(expected.dtype), 2 if is_complex(expected.dtype) else 1
        ours, theirs = (decode(array.view(part)).reshape(-1, width) for array in (self.array, expected))
        tolerance = TOLERANCES.get(part, 0) if self.tolerance is None else self.tolerance
        size = np.abs(np.where(np.isfinite(theirs), theirs, 0)).max(axis=1, keepdims=True, initial=self.scale)
        good = (np.abs(ours - theirs) <= tolerance * size) | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        if self.signed_zeros:
            good &= (ours != 0) | (theirs != 0) | (np.signbit(ours) == np.signbit(theirs))
        good = good.all(axis=1)
        if self.any_nonfinite:
            good |= ~np.isfinite(ours).all(axis=1) & ~np.isfinite(theirs).all(axis=1)
        return ~good
