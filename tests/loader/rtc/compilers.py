"""Run-time compilation, as programs use it. pytest runs this file under Rewarp."""

import ctypes as c
import os
import struct
import subprocess
from pathlib import Path

import cuda_driver as cu
import pytest

TOOLKIT, COMPILERS = Path(os.environ["TEST_TOOLKIT"]), Path(os.environ["TEST_COMPILERS"])
nvrtc, linker = (c.CDLL(str(COMPILERS / f"lib/lib{name}.so.13")) for name in ("nvrtc", "nvJitLink"))
TWICE = b"__device__ int twice(int x) { return 2 * x; }"
KERNEL = b'__device__ int twice(int); extern "C" __global__ void k(int* p) { *p = twice(*p) + 1; }'
CUBIN, PTX, LTO_IR, ANY = 1, 2, 3, 10


@pytest.fixture(autouse=True, scope="module")
def context():
    cu.start()


def result_of(image):
    memory = cu.upload(struct.pack("i", 20))
    cu.launch(cu.load(image), b"k", 1, 1, memory)
    return struct.unpack("i", cu.download(memory, 4))[0]


def strings(*words):
    return len(words), (c.c_char_p * len(words))(*(word.encode() for word in words))


def read(library, getter, handle):
    size = c.c_size_t()
    assert getattr(library, f"{getter}Size")(handle, c.byref(size)) == 0
    data = c.create_string_buffer(size.value)
    assert getattr(library, getter)(handle, data) == 0
    return data.raw


def compiled(source, *options, code=0):
    program = c.c_void_p()
    assert nvrtc.nvrtcCreateProgram(c.byref(program), source, b"test.cu", 0, None, None) == 0
    assert nvrtc.nvrtcCompileProgram(program, *strings(*options)) == code
    return program


def start_link(*options):
    link = c.c_void_p()
    assert linker.nvJitLinkCreate(c.byref(link), *strings("-arch=sm_86", *options)) == 0
    return link


def add(link, kind, data):
    return linker.nvJitLinkAddData(link, kind, data, c.c_size_t(len(data)), b"input")


def finish_link(link):
    assert linker.nvJitLinkComplete(link) == 0, read(linker, "nvJitLinkGetErrorLog", link)
    cubin = read(linker, "nvJitLinkGetLinkedCubin", link)
    assert linker.nvJitLinkDestroy(c.byref(link)) == 0
    return cubin


def part(source, getter, option="-rdc=true"):
    return read(nvrtc, f"nvrtcGet{getter}", compiled(source, "-arch=sm_86", option))


def tool(name, *arguments, **options):
    return subprocess.run([TOOLKIT / "bin" / name, *arguments], capture_output=True, check=False, **options)


@pytest.mark.parametrize("target", [["-arch=sm_86"], ["--gpu-architecture=sm_80"], ["-arch", "sm_86"], []])
def test_nvrtc_gives_a_cubin_that_loads(target):
    cubin = read(nvrtc, "nvrtcGetCUBIN", compiled(TWICE + KERNEL, *target))
    assert cubin.startswith(b"\x7fELF")
    assert result_of(cubin) == 41


def test_nvrtc_reports_its_own_errors():
    assert b"nonsense" in read(nvrtc, "nvrtcGetProgramLog", compiled(b"nonsense;", "-arch=sm_86", code=6))
    assert nvrtc.nvrtcGetCUBINSize(None, None) == 4


@pytest.mark.parametrize("kinds", [(CUBIN, PTX), (ANY, ANY)])
def test_link_cubin_with_ptx(kinds):
    link = start_link()
    assert add(link, kinds[0], part(KERNEL, "CUBIN")) == add(link, kinds[1], part(TWICE, "PTX")) == 0
    assert result_of(finish_link(link)) == 41


def test_link_with_link_time_optimisation():
    link = start_link("-lto")
    assert all(add(link, LTO_IR, part(source, "LTOIR", "-dlto")) == 0 for source in (KERNEL, TWICE))
    assert result_of(finish_link(link)) == 41


def test_link_errors_name_the_cause():
    link = start_link()
    assert add(link, PTX, b"rubbish") == 3
    assert linker.nvJitLinkAddFile(link, PTX, b"/missing.ptx") == 3
    assert add(link, PTX, part(TWICE, "PTX")) == add(link, PTX, part(TWICE, "PTX")) == 0
    assert linker.nvJitLinkComplete(link) == 4
    log = read(linker, "nvJitLinkGetErrorLog", link)
    assert all(cause in log for cause in (b"neither PTX", b"/missing.ptx", b"already defined"))


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_program_linked_to_both_libraries(tmp_path, binding):
    source = r"""
    #include <nvJitLink.h>
    #include <nvrtc.h>
    #include <stdio.h>
    char data[1 << 16];
    int main(int count, char** words) {
      nvrtcProgram program; nvJitLinkHandle link; size_t size; const char* target = "-arch=sm_86";
      return nvrtcCreateProgram(&program, words[1], 0, 0, 0, 0) || nvrtcCompileProgram(program, 1, &target) ||
             nvrtcGetCUBINSize(program, &size) || nvrtcGetCUBIN(program, data) || nvJitLinkCreate(&link, 1, &target) ||
             nvJitLinkAddData(link, NVJITLINK_INPUT_CUBIN, data, size, "k") || nvJitLinkComplete(link) ||
             nvJitLinkGetLinkedCubinSize(link, &size) || nvJitLinkGetLinkedCubin(link, data) ||
             !fwrite(data, size, 1, stdout);
    }"""
    program, folder = tmp_path / "program", COMPILERS / "lib"
    flags = [f"-I{COMPILERS}/include", f"-L{folder}", "-l:libnvrtc.so.13", "-l:libnvJitLink.so.13"]
    subprocess.run(
        ["cc", "-xc", "-", "-o", program, *flags, f"-Wl,-rpath,{folder},-z,{binding}"],
        input=source.encode(),
        check=True,
    )
    assert result_of(subprocess.run([program, TWICE + KERNEL], stdout=subprocess.PIPE, check=True).stdout) == 41


def test_ptxas_and_nvlink(tmp_path):
    (tmp_path / "a.ptx").write_bytes(part(KERNEL, "PTX"))
    assert (
        tool("ptxas", "-c", "-lineinfo", "-v", "--gpu-name", "sm_86", "a.ptx", "-o", "a.o", cwd=tmp_path).returncode
        == 0
    )
    assert (
        tool("ptxas", "-c", "-arch=sm_86", "--output-file=b.o", "-", input=part(TWICE, "PTX"), cwd=tmp_path).returncode
        == 0
    )
    assert tool("nvlink", "-arch=sm_86", "a.o", "b.o", "-o", "all.cubin", cwd=tmp_path).returncode == 0
    assert result_of((tmp_path / "all.cubin").read_bytes()) == 41


def test_ptxas_keeps_its_version_and_its_errors(tmp_path):
    assert b"release 13" in tool("ptxas", "--version").stdout
    assert tool("ptxas", tmp_path / "missing.ptx").returncode != 0
    (tmp_path / "a.ptx").write_bytes(part(TWICE, "PTX"))
    result = tool("ptxas", tmp_path / "a.ptx", "-o", tmp_path / "no/such/folder")
    assert result.returncode != 0
    assert b"cannot write" in result.stderr


def test_nvcc_is_served_only_when_asked_for_a_cubin(tmp_path):
    (tmp_path / "k.cu").write_bytes(TWICE + KERNEL)
    assert tool("nvcc", "--cubin", "-arch=sm_86", "k.cu", cwd=tmp_path).returncode == 0
    assert result_of((tmp_path / "k.cubin").read_bytes()) == 41
    assert tool("nvcc", "--fatbin", "-arch=sm_86", "--no-compress", "k.cu", cwd=tmp_path).returncode == 0
    assert b".text.k" in (tmp_path / "k.fatbin").read_bytes()
