"""The state of a cuBLAS handle, and what the library says of itself."""

import numpy as np
from oracle import OUT, family

SETTINGS = {
    "PointerMode_v2": [0, 1, 2],
    "AtomicsMode": [0, 1, 2],
    "MathMode": [0, 1, 2, 3, 4, 5, 8, 16, 17, 18, 19, 32],
    "SmCountTarget": [0, 1, -1, 100000],
    "EmulationStrategy": [0, 1, 2, 3],
}
CHOICES = [(name, value) for name, values in SETTINGS.items() for value in values]


@family(cases=len(CHOICES))
def settings(c):
    name, value = c.each("setting", CHOICES)
    handle = c.cublasCreate_v2(OUT)
    c.value("default", c[f"cublasGet{name}"](handle, OUT))
    c.attempt[f"cublasSet{name}"](handle, value)
    c.value("after", c[f"cublasGet{name}"](handle, OUT))
    c.cublasDestroy_v2(handle)
    c.attempt[f"cublasSet{name}"](None, 0)


@family(cases=1)
def about(c):
    c.value("version", c.cublasGetVersion_v2(c.shared("cublasCreate_v2"), OUT) // 10000)
    c.value("major", c.cublasGetProperty("MAJOR_VERSION", OUT))
    c.attempt.cublasGetProperty(3, OUT)
    c.value("cublasGetCudartVersion", c.quiet.cublasGetCudartVersion() // 1000)
    for status in (0, 1, 3, 7, 8, 11, 13, 14, 15, 16):
        c.cublasGetStatusName(status)
        c.value("cublasGetStatusString", bool(c.quiet.cublasGetStatusString(status)))


@family(cases=8)
def captured(c):
    """A call with temporary memory makes an ordinary graph, which can be cloned and run again."""
    routine, has_workspace = c.each("routine", ["dot", "nrm2", "trmv", "gemm"]), c.each("workspace", [True, False])
    handle, stream = c.cublasCreate_v2(OUT), c.cuStreamCreate(OUT, "CU_STREAM_NON_BLOCKING")
    c.defer(c.quiet.cuStreamDestroy_v2, stream)
    c.defer(c.quiet.cublasDestroy_v2, handle)
    c.cublasSetStream_v2(handle, stream)
    c.holds("stream", c.cublasGetStream_v2(handle, OUT) == stream)
    if has_workspace:
        c.attempt.cublasSetWorkspace_v2(handle, c.scratch(256) + 16, 64)
        c.cublasSetWorkspace_v2(handle, c.scratch(32 << 20), 32 << 20)
    c.cublasSetPointerMode_v2(handle, "CUBLAS_POINTER_MODE_DEVICE")
    x, y, one = c.device(c.values("x", "f4", 10000)), c.device(c.values("y", "f4", 9)), c.device(np.ones(1, "f4"))
    c.cuStreamBeginCapture_v2(stream, "CU_STREAM_CAPTURE_MODE_GLOBAL")
    arguments = {
        "dot": (10000, x, 1, x, 1, y),
        "nrm2": (10000, x, 1, y),
        "trmv": (0, 0, 0, 3, x, 3, y, 1),
        "gemm": (0, 0, 3, 3, 3, one, x, 3, x, 3, one, y, 3),
    }
    c.attempt[f"cublasS{routine}_v2"](handle, *arguments[routine])
    graph = c.cuStreamEndCapture(stream, OUT)
    c.defer(c.quiet.cuGraphDestroy, graph)
    if has_workspace:
        graph = c.cuGraphClone(OUT, graph)
        c.defer(c.quiet.cuGraphDestroy, graph)
    executable = c.cuGraphInstantiateWithFlags(OUT, graph, 0)
    c.defer(c.quiet.cuGraphExecDestroy, executable)
    c.cuGraphLaunch(executable, stream)
    c.cuGraphLaunch(executable, stream)
    c.close("y", y)
