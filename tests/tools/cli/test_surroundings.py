"""What a program finds around it under the launcher: device files, nvidia-smi, and folders for its own caches."""

import os
import re
import sys
from xml.etree import ElementTree

import pytest
from conftest import ROOT, compile_c, execute, rewarp

HELPERS = {"PYTHONPATH": ROOT / "tests/helpers"}
SIMULATED = "sim:gfx1100,gfx942"


def output_of(*command, device="cpu", **options):
    result = rewarp("run", "--device", device, "--", *command, **options)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def test_device_files_seem_to_exist():
    script = "test -c /dev/nvidia0 && test -r /dev/nvidiactl && ! test -e /dev/nvidia9 && ls -l /dev/nvidia-uvm"
    assert output_of("sh", "-c", script).startswith("c")
    program = "import os; print(*sorted(os.listdir('/dev')))"
    assert output_of(sys.executable, "-c", program).split() == sorted(
        {*os.listdir("/dev"), "nvidia0", "nvidiactl", "nvidia-uvm"}
    )


@pytest.mark.parametrize("flags", [["-fno-plt"], ["-fsanitize=address"]])
def test_device_files_are_seen_however_the_program_was_built(folder, flags):
    source = """
    #include <sys/stat.h>
    int __xstat(int, const char*, struct stat*);
    struct stat facts;
    int main(void) { return stat("/dev/nvidia0", &facts) || __xstat(1, "/dev/nvidiactl", &facts); }"""
    program = compile_c(folder / "app", source, *flags)
    assert output_of("env", "ASAN_OPTIONS=detect_leaks=0", program) == ""


def test_an_installation_with_a_space_in_its_path(installation):
    script = "LD_LIBRARY_PATH= sh -c 'test -c /dev/nvidia0' && nvidia-smi -L"
    result = execute(installation / "bin/rewarp", "run", "--device", "cpu", "--", "sh", "-c", script)
    assert (result.returncode, result.stdout[:7], result.stderr) == (0, "GPU 0: ", "")


def test_smi_agrees_with_the_driver():
    program = """if True:
        import ctypes, uuid, cuda_driver as cu
        cu.start()
        Text = ctypes.c_char * 256
        print(cu.make("cuDeviceGetName", 256, 0, kind=Text).value.decode())
        print("GPU-%s" % uuid.UUID(bytes=cu.make("cuDeviceGetUuid", 0, kind=Text).raw[:16]))
        print(cu.make("cuDeviceTotalMem_v2", 0).value >> 20)"""
    name, uuid, total = output_of(sys.executable, "-c", program, env=HELPERS).splitlines()
    assert output_of("nvidia-smi", "-L") == f"GPU 0: {name} (UUID: {uuid})\n"
    assert output_of("nvidia-smi", "--query-gpu=gpu_name,memory.total,fan.speed,compute_cap", "--format=csv") == (
        f"name, memory.total [MiB], fan.speed [%], compute_cap\n{name}, {total} MiB, [N/A], 8.6\n"
    )
    bare = "--query-gpu", "memory.total, ecc.mode.current", "--format", "csv,noheader,nounits", "-i", uuid
    assert output_of("nvidia-smi", *bare) == f"{total}, [N/A]\n"
    report = output_of("nvidia-smi", "-q", "-d", "memory")
    assert f"\n    FB Memory Usage\n        {'Total':46} : {total} MiB\n" in report
    assert "Clocks" not in report
    gpu = ElementTree.fromstring(output_of("nvidia-smi", "-q", "-x")).find("gpu")
    assert (gpu.findtext("product_name"), gpu.findtext("fb_memory_usage/total")) == (name, f"{total} MiB")


def test_smi_shows_the_process_that_asks():
    program = "import os, sys, cuda_driver as cu; cu.start(); print(os.getpid(), flush=True); os.system(sys.argv[1])"
    process, *table = output_of(sys.executable, "-c", program, "nvidia-smi", env=HELPERS).splitlines()
    assert {len(line) for line in table[1:]} == {0, 91}
    assert re.fullmatch(r"\| NVIDIA-SMI \S+ +Driver Version: \d+\.\d+\.\d+ +CUDA Version: 13\.\d+ +\|", table[2])
    assert re.search(rf"\|    0   N/A  N/A +{process}      C   \S*python\S* +\d+MiB \|", "\n".join(table))
    query = "nvidia-smi --query-compute-apps=pid --format=csv,noheader"
    process, *listed = output_of(sys.executable, "-c", program, query, env=HELPERS).split()
    assert process in listed


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--query-gpu=nonsense --format=csv", 2, 'Field "nonsense" is not a valid field to query.'),
        ("--query-gpu=name --format=json", 2, "Format modifier is not recognized."),
        ("-q -d NONSENSE", 2, "Failed to parse --display/-d flags"),
        ("-i 7", 6, "No devices were found"),
        ("--nonsense", 255, "ERROR: Option --nonsense is not recognized. Please run 'nvidia-smi -h'."),
    ],
)
def test_smi_refuses_as_nvidias_does(words, status, message):
    """The texts and statuses are those of release 580 on an H200."""
    result = rewarp("run", "--device", "cpu", "--", "nvidia-smi", *words.split())
    assert (result.returncode, result.stdout.strip()) == (status, message)


def test_a_child_forked_after_nvml_can_use_an_amd_gpu():
    program = """if True:
        import ctypes as c, os, sys, cuda_driver as cu
        nvml, count, device, name = c.CDLL("libnvidia-ml.so.1"), c.c_uint(), c.c_void_p(), (c.c_char * 256)()
        assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetCount_v2(c.byref(count)) == 0 and count.value == 2
        assert nvml.nvmlDeviceGetHandleByIndex_v2(1, c.byref(device)) == nvml.nvmlDeviceGetName(device, name, 256) == 0
        assert nvml.nvmlDeviceGetMemoryInfo(device, (cu.Wide * 3)()) == 0
        assert "libamdhip64" not in open("/proc/self/maps").read()
        if os.fork():
            sys.exit(os.wait()[1] != 0)
        cu.start()
        assert cu.make("cuDeviceGetName", 256, 1, kind=c.c_char * 256).value == name.value
        print(cu.download(cu.upload(b"there and back"), 14).decode())"""
    assert output_of(sys.executable, "-c", program, device=SIMULATED, env=HELPERS) == "there and back\n"


def test_frameworks_cache_apart_unless_the_user_chose_a_place(folder):
    variables = {"REWARP_CACHE_DIR": folder / "cache", "TRITON_CACHE_DIR": "/mine"}
    places = output_of("printenv", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR", env=variables)
    assert places.splitlines() == [f"{folder}/cache/frameworks/cupy", "/mine"]
    assert rewarp("run", "--device", "native", "--", "printenv", "CUPY_CACHE_DIR").returncode == 1


def test_frameworks_are_not_sent_to_a_folder_that_others_can_write(folder):
    folder.chmod(0o777)
    assert rewarp("run", "--cache-dir", folder, "--", "printenv", "CUPY_CACHE_DIR").returncode == 1
