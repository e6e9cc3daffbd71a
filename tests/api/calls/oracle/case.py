"""What a family is written with: calls, device memory and observations."""

import contextlib
import ctypes
import functools
from dataclasses import dataclass

import numpy as np

from .draws import Draws, Names
from .interface import interface
from .observations import Bits, Invariant, Numbers, Status, Value

FAMILIES = {}
OUT = object()  # Stands for a pointer to a result, which the call then returns.
ARENA_BYTES = 64 << 20
GUARD = b"\xa5" * 256


@dataclass(frozen=True)
class Family:
    name: str
    body: object
    cases: int


def family(cases, name=None):
    """Registers a function of a Case as the family MODULE.NAME."""

    def register(body):
        full_name = f"{body.__module__.rpartition('.')[2]}.{name or body.__name__}"
        assert full_name not in FAMILIES, f"there are two families {full_name}"
        FAMILIES[full_name] = Family(full_name, body, cases)
        return body

    return register


class Ended(Exception):
    """A call has failed. That is the case's answer, and no error."""


@dataclass
class Buffer:
    """Device memory, and what it held at first. `buffer + n` is the address of its element n."""

    address: int
    initial: np.ndarray
    guarded: bool = False

    def __add__(self, elements):
        return self.address + int(elements) * self.initial.itemsize


def driver(name, *arguments):
    if status := interface().function(name)(*arguments):
        raise RuntimeError(f"{name} returned {status}")


class Process:
    """What the cases of one process share, because it is slow to make: a context, an arena and library handles."""

    def __init__(self):
        self.context, arena = ctypes.c_void_p(), ctypes.c_uint64()
        driver("cuInit", 0)
        driver("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), 0)
        driver("cuCtxSetCurrent", self.context)
        driver("cuMemAlloc_v2", ctypes.byref(arena), ARENA_BYTES)
        self.arena = arena.value
        self.handles = {}

    def is_sound(self):
        call = interface().function
        return call("cuCtxSetCurrent")(self.context) == 0 and call("cuCtxSynchronize")() == 0


class Calls:
    """Makes `calls.cuFoo(...)` and `calls["cuFoo"](...)` mean `call("cuFoo", ...)`."""

    def __init__(self, call):
        self._call = call

    def __getitem__(self, name):
        return functools.partial(self._call, name)

    __getattr__ = __getitem__


class Case(Draws):
    def __init__(self, process, key, index):
        super().__init__(key, index)
        self.observations = {}
        self.context = process.context.value
        self.attempt = Calls(functools.partial(self._attempt, observed=True))
        self.quiet = Calls(functools.partial(self._attempt, observed=False))
        self._process = process
        self._labels = Names()
        self._used = 0
        self._uploading = False
        self._alive = []
        self._cleanup = contextlib.ExitStack()

    def run(self, body):
        with self._cleanup:
            with contextlib.suppress(Ended):
                body(self)

    def defer(self, function, *arguments):
        """Runs this when the case ends, however it does. The last comes first."""
        self._cleanup.callback(function, *arguments)

    def __getitem__(self, name):
        return functools.partial(self._require, name)

    def __getattr__(self, name):
        if name in interface().functions:
            return self[name]
        if name in interface().expressions:
            return interface().constant(name)
        raise AttributeError(f"neither a case nor NVIDIA's headers have {name}")

    def constant(self, name):
        return interface().constant(name)

    def enum(self, name):
        """The names of an enumeration's values."""
        enums = interface().enums
        return enums[name] if name in enums else self.enum(interface().aliases[name].split()[-1])

    def struct(self, type_name, /, **fields):
        """A zeroed ctypes object of any type. A dictionary fills an inner structure, and a list an array."""
        record = interface().type(type_name)()
        self._fill(record, fields)
        return record

    def _fill(self, target, contents):
        is_array = isinstance(target, ctypes.Array)
        for key, value in enumerate(contents) if is_array else contents.items():
            current = target[key] if is_array else getattr(target, key)
            if isinstance(value, (dict, list, tuple)):
                self._fill(current, value)
                continue
            if not isinstance(current, (ctypes.Structure, ctypes.Union, ctypes.Array)):
                value = self._scalar(value)
            if is_array:
                target[key] = value
            else:
                setattr(target, key, value)

    def _scalar(self, value):
        """A number as it is, a constant's value, or the address of anything else."""
        if isinstance(value, str):
            return self.constant(value)
        if isinstance(value, Buffer):
            return value.address
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, (int, float)):
            return 0 if value is None else value
        self._alive.append(value)
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        if isinstance(value, (bytes, ctypes._CFuncPtr)):
            return ctypes.cast(value, ctypes.c_void_p).value
        return ctypes.addressof(value)

    def _argument(self, value, written, results):
        if "*" not in written and "[" not in written:
            is_record = issubclass(interface().type(written), (ctypes.Structure, ctypes.Union))
            return value if is_record else self._scalar(value)
        if value is OUT:
            value = interface().pointee(written)()
            results.append(value)
        elif isinstance(value, (list, tuple)):
            items, value = value, (interface().pointee(written) * len(value))()
            self._fill(value, items)
        elif isinstance(value, np.generic):
            value = np.array(value)
        return self._scalar(value)

    def _invoke(self, name, arguments, observed):
        types, results = parameter_types(name), []
        assert len(arguments) == len(types), f"{name} takes {len(types)} arguments, not {len(arguments)}"
        converted = [self._argument(value, written, results) for value, written in zip(arguments, types)]
        if self._uploading:
            # A copy from pageable memory may return early, and not every stream waits for it.
            self._uploading = False
            driver("cuStreamSynchronize", None)
        status = interface().function(name)(*converted)
        if observed:
            kind = Status if returns_status(name) else Value
            self._observe(name, kind("nothing" if status is None else plain(status)))
        return status, [(result.value or 0) if hasattr(result, "value") else result for result in results]

    def _attempt(self, name, *arguments, observed):
        status, results = self._invoke(name, arguments, observed)
        return (status, *results) if results else status

    def _require(self, name, *arguments):
        status, results = self._invoke(name, arguments, observed=True)
        if not returns_status(name):
            return status
        if status:
            raise Ended
        return results[0] if len(results) == 1 else tuple(results) or None

    def shared(self, create):
        """The process's handle from the function `create`. A case that changes its state must defer the way back."""
        if create not in self._process.handles:
            status, handle = self.quiet[create](OUT)
            assert status == 0, f"{create} returned {status}"
            self._process.handles[create] = handle
        return self._process.handles[create]

    def scratch(self, size):
        """The address of device memory that holds anything. It is aligned to 256 bytes, and lasts for the case."""
        address = self._process.arena + self._used
        self._used += -(-max(int(size), 1) // 256) * 256
        assert self._used <= ARENA_BYTES, "the case needs too much device memory"
        return address

    def device(self, array):
        """A copy of an array in device memory, in C's order, between guards that `read` checks."""
        array = np.array(array, order="C")
        data = GUARD + array.tobytes() + GUARD
        address = self.scratch(len(data))
        driver("cuMemcpyHtoD_v2", address, data, len(data))
        self._uploading = True
        return Buffer(address + len(GUARD), array, guarded=True)

    def sync(self):
        """Waits for the device. A failure is observed, and ends the case."""
        if status := interface().function("cuCtxSynchronize")():
            self._observe("sync", Status(status))
            raise Ended

    def read(self, buffer):
        self.sync()
        margin = len(GUARD) if buffer.guarded else 0
        data = np.empty(buffer.initial.nbytes + 2 * margin, "u1")
        driver("cuMemcpyDtoH_v2", data.ctypes.data, buffer.address - margin, data.size)
        if margin and not data[:margin].tobytes() == data[-margin:].tobytes() == GUARD:
            self._observe("guard", Invariant(False))
        return data[margin : data.size - margin].view(buffer.initial.dtype).reshape(buffer.initial.shape)

    def _observe(self, label, observation):
        self.observations[self._labels.unique(label)] = observation

    def _contents(self, source):
        if isinstance(source, Buffer):
            return self.read(source).reshape(-1), source.initial.reshape(-1)
        array = np.array(source, order="C").reshape(-1)
        return array, np.zeros_like(array)

    def value(self, label, value):
        """Observes numbers, text, or lists of them, which must equal NVIDIA's."""
        self._observe(label, Value(plain(value)))

    def same(self, label, source):
        """Observes a buffer or an array, whose bits must equal NVIDIA's."""
        self._observe(label, Bits(*self._contents(source)))

    def close(self, label, source, tolerance=None, scale=1.0, signed_zeros=False, any_nonfinite=False):
        """Observes a buffer or an array. Each element may be off by `tolerance` times its size, or times `scale`.

        NaNs and infinities must be where NVIDIA's are. With `any_nonfinite`, one may stand for another.
        """
        self._observe(label, Numbers(*self._contents(source), tolerance, scale, signed_zeros, any_nonfinite))

    def holds(self, label, condition):
        """Observes a property of an answer that is not unique, such as Q R = A."""
        self._observe(label, Invariant(bool(condition)))


@functools.cache
def parameter_types(name):
    return interface().parameter_types(name)


def returns_status(name):
    return any(word in interface().functions[name].result for word in ("Status", "Result", "CUresult"))


def plain(value):
    """As JSON would give it back."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, (list, tuple, ctypes.Array)):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return "nan" if value != value else value
