"""NVML agrees with the driver. pytest runs this file under Rewarp."""

import ctypes as c
import os
import subprocess
import sys
import uuid

import cuda_driver as cu
import pytest

nvml = c.CDLL("libnvidia-ml.so.1")
Text = c.c_char * 256
UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND, INSUFFICIENT_SIZE = 1, 2, 3, 6, 7


def ask(name, *arguments, kind=cu.Wide):
    result = kind()
    assert getattr(nvml, f"nvml{name}")(*arguments, c.byref(result), 256) == 0
    return result


@pytest.fixture
def device():
    cu.start()
    assert nvml.nvmlInit_v2() == 0
    yield ask("DeviceGetHandleByIndex_v2", 0)
    assert nvml.nvmlShutdown() == 0


def test_initialisation_is_counted():
    count = c.byref(c.c_uint())
    assert nvml.nvmlDeviceGetCount_v2(count) == nvml.nvmlShutdown() == UNINITIALIZED
    assert nvml.nvmlInit() == nvml.nvmlInitWithFlags(0) == nvml.nvmlShutdown() == nvml.nvmlDeviceGetCount(count) == 0
    assert nvml.nvmlShutdown() == 0
    assert nvml.nvmlDeviceGetCount_v2(count) == UNINITIALIZED


def test_identity(device):
    assert ask("DeviceGetCount_v2").value == cu.make("cuDeviceGetCount").value
    assert ask("SystemGetCudaDriverVersion_v2").value == cu.make("cuDriverGetVersion").value
    assert ask("SystemGetDriverVersion", kind=Text).value.startswith(b"580.")
    assert ask("DeviceGetName", device, kind=Text).value == cu.make("cuDeviceGetName", 256, 0, kind=Text).value
    text = f"GPU-{uuid.UUID(bytes=cu.make('cuDeviceGetUuid', 0, kind=Text).raw[:16])}".encode()
    assert ask("DeviceGetUUID", device, kind=Text).value == text
    assert ask("DeviceGetHandleByUUID", text).value == device.value
    major, minor = c.c_int(), c.c_int()
    assert nvml.nvmlDeviceGetCudaComputeCapability(device, c.byref(major), c.byref(minor)) == 0
    assert [major.value, minor.value] == [cu.make("cuDeviceGetAttribute", number, 0).value for number in (75, 76)]


def test_pci_address(device):
    address = cu.make("cuDeviceGetPCIBusId", 256, 0, kind=Text).value
    info = ask("DeviceGetPciInfo_v3", device, kind=Text).raw
    assert info.startswith(address + b"\0")
    assert ask("DeviceGetHandleByPciBusId_v2", info[36:]).value == device.value


def test_memory(device):
    total, free, used = ask("DeviceGetMemoryInfo", device, kind=cu.Wide * 3)
    assert total == free + used == cu.make("cuDeviceTotalMem_v2", 0).value
    newer = (cu.Wide * 5)(2 << 24 | 40)
    assert nvml.nvmlDeviceGetMemoryInfo_v2(device, newer) == 0
    assert newer[1] == total


def test_clocks_and_utilisation(device):
    graphics, memory = 0, 2
    assert ask("DeviceGetClockInfo", device, memory).value * 1000 == cu.make("cuDeviceGetAttribute", 36, 0).value
    assert ask("DeviceGetClockInfo", device, graphics).value > 0
    assert ask("DeviceGetMaxClockInfo", device, graphics).value > 0
    assert 0 <= ask("DeviceGetUtilizationRates", device, kind=c.c_uint * 2)[0] <= 100


def test_architecture_and_cores(device):
    ampere, processors = 7, cu.make("cuDeviceGetAttribute", 16, 0).value
    assert ask("DeviceGetArchitecture", device).value == ampere
    assert ask("DeviceGetNumGpuCores", device).value == 128 * processors


def test_each_field_has_its_own_status(device):
    field = cu.record(id=c.c_uint, scope=c.c_uint, times=cu.Wide * 2, kind=c.c_int, status=c.c_int, value=cu.Wide)
    links, ecc_mode = 91, 1
    fields = (field * 2)(field(id=links, value=7), field(id=ecc_mode))
    assert nvml.nvmlDeviceGetFieldValues(device, 2, fields) == 0
    assert [(each.status, each.value) for each in fields] == [(0, 0), (NOT_SUPPORTED, 0)]


def test_a_process_is_listed_while_it_has_a_context(device):
    def listed():
        records, count = (cu.record(id=c.c_uint, bytes=cu.Wide, instances=cu.Wide) * 1000)(), c.c_uint(1000)
        assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(device, c.byref(count), records) == 0
        return {record.id: record.bytes for record in records[: count.value]}

    steps = "cu.call('cuInit', 0)", "cu.start()", "cu.call('cuDevicePrimaryCtxRelease_v2', 0)"
    program = "import cuda_driver as cu;" + "".join(f"{step}; input('.');" for step in steps)
    seen = []
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        for _ in steps:
            assert child.stdout.read(1) == b"."
            seen.append(child.pid in listed())
            os.write(child.stdin.fileno(), b"\n")
    assert seen == [False, True, False]
    assert listed()[os.getpid()] > 1 << 20
    assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(device, c.byref(c.c_uint()), None) == INSUFFICIENT_SIZE
    name = Text()
    assert nvml.nvmlSystemGetProcessName(os.getpid(), name, 256) == 0
    assert b"python" in name.value


def test_mistakes(device):
    out = Text()
    assert nvml.nvmlDeviceGetHandleByIndex_v2(99, out) == INVALID_ARGUMENT
    assert nvml.nvmlDeviceGetName(cu.Wide(1), out, 256) == nvml.nvmlDeviceGetName(device, None, 256) == INVALID_ARGUMENT
    assert nvml.nvmlDeviceGetUUID(device, out, 40) == INSUFFICIENT_SIZE
    assert nvml.nvmlDeviceGetHandleByUUID(b"GPU-0", out) == NOT_FOUND
    assert nvml.nvmlDeviceGetFanSpeed(device, out) == NOT_SUPPORTED
    assert nvml.nvmlDeviceGetClockInfo(device, 9, out) == INVALID_ARGUMENT
    nvml.nvmlErrorString.restype = c.c_char_p
    assert nvml.nvmlErrorString(NOT_FOUND) == b"Not Found"
