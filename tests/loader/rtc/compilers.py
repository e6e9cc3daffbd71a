"""Run-time compilation, as programs use it. pytest runs this file under Rewarp."""

import ctypes as c
import os
import shutil
import struct
import subprocess
import sys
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


def runs_on_both(image):
    """NVIDIA's GPUs need the section in which its tools put the kernel's machine code."""
    return result_of(image) == 41 and b".text.k\0" in image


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


def text_of(source, option="-rdc=true"):
    return part(source, "PTX", option).rstrip(b"\0")


WHOLE_PTX = text_of(TWICE + KERNEL, "-w")


def tool(name, *arguments, **options):
    return subprocess.run([TOOLKIT / "bin" / name, *arguments], capture_output=True, check=False, **options)


@pytest.mark.parametrize("target", [["-arch=sm_86"], ["--gpu-architecture=sm_80"], ["-arch", "sm_86"]])
def test_nvrtc_gives_a_cubin_that_loads(target):
    cubin = read(nvrtc, "nvrtcGetCUBIN", compiled(TWICE + KERNEL, *target))
    assert runs_on_both(cubin)


def test_nvrtc_gives_no_cubin_for_a_virtual_architecture():
    assert read(nvrtc, "nvrtcGetCUBIN", compiled(TWICE + KERNEL, "-arch=compute_86")) == b""


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt"])
def test_nvrtc_is_served_however_it_is_bound(tmp_path, binding):
    source = b"""int nvrtcGetCUBINSize(void*, unsigned long*), nvrtcGetCUBIN(void*, char*);
        int userSize(void* program, unsigned long* size) { return nvrtcGetCUBINSize(program, size); }
        int user(void* program, char* cubin) { return nvrtcGetCUBIN(program, cubin); }"""
    command = ["cc", "-xc", "-", "-shared", binding, f"-L{COMPILERS}/lib", "-l:libnvrtc.so.13", "-o", tmp_path / "user"]
    subprocess.run(command, input=source, check=True)
    assert runs_on_both(read(c.CDLL(tmp_path / "user"), "user", compiled(TWICE + KERNEL, "-arch=sm_86")))


def test_nvrtc_causes_no_warning():
    program = "import compilers as c; c.compiled(c.TWICE, '-arch=sm_86')"
    result = subprocess.run(
        [sys.executable, "-Bc", program], cwd=Path(__file__).parent, capture_output=True, check=True
    )
    assert result.stderr == b""


def test_cupti_gives_the_drivers_version(tmp_path):
    """NVIDIA's library fails this call as the stand-in here does."""
    library, source = tmp_path / "libcupti.so.13", b"int cuptiGetVersion(unsigned* version) { return 1; }"
    subprocess.run(["cc", "-xc", "-", "-shared", "-o", library], input=source, check=True)
    version = c.c_uint()
    assert c.CDLL(str(library)).cuptiGetVersion(c.byref(version)) == 0
    assert version.value == 10 * cu.make("cuDriverGetVersion").value


def test_nvrtc_reports_its_own_errors():
    assert b"nonsense" in read(nvrtc, "nvrtcGetProgramLog", compiled(b"nonsense;", "-arch=sm_86", code=6))
    assert nvrtc.nvrtcGetCUBINSize(None, None) == 4


@pytest.mark.parametrize("kinds", [(CUBIN, PTX), (ANY, ANY)])
def test_link_cubin_with_ptx(kinds):
    link = start_link()
    assert add(link, kinds[0], part(KERNEL, "CUBIN")) == add(link, kinds[1], part(TWICE, "PTX")) == 0
    assert runs_on_both(finish_link(link))


def test_link_with_link_time_optimisation():
    link = start_link("-lto")
    assert all(add(link, LTO_IR, part(source, "LTOIR", "-dlto")) == 0 for source in (KERNEL, TWICE))
    assert runs_on_both(finish_link(link))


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
    (tmp_path / "a.ptx").write_bytes(text_of(KERNEL))
    assert (
        tool("ptxas", "-c", "-lineinfo", "-v", "--gpu-name", "sm_86", "a.ptx", "-o", "a.o", cwd=tmp_path).returncode
        == 0
    )
    assert (
        tool("ptxas", "-c", "-arch=sm_86", "--output-file=b.o", "-", input=text_of(TWICE), cwd=tmp_path).returncode == 0
    )
    assert tool("nvlink", "-arch=sm_86", "a.o", "b.o", "-o", "all.cubin", cwd=tmp_path).returncode == 0
    assert runs_on_both((tmp_path / "all.cubin").read_bytes())
    assert tool("fatbinary", "--create=all", "--image3=kind=elf,sm=86,file=all.cubin", cwd=tmp_path).returncode == 0
    assert runs_on_both((tmp_path / "all").read_bytes())


def test_triton_finds_an_assembler_for_blackwell():
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:{TOOLKIT}/bin"}
    command = ["ptxas-blackwell", "--gpu-name=sm_120a", "-", "-o", "/dev/stdout"]
    assert runs_on_both(subprocess.check_output(command, input=WHOLE_PTX, env=environment))


def test_ptxas_writes_to_its_standard_output():
    assert runs_on_both(tool("ptxas", "-arch=sm_86", "-", "-o", "/dev/stdout", input=WHOLE_PTX).stdout)


def test_a_check_of_ptx_changes_no_earlier_output(tmp_path):
    assert tool("ptxas", "-arch=sm_86", "-", input=WHOLE_PTX, cwd=tmp_path).returncode == 0
    before = (tmp_path / "elf.o").read_bytes()
    assert tool("ptxas", "-arch=compute_86", "-", input=WHOLE_PTX + b"\n// other", cwd=tmp_path).returncode == 0
    assert (tmp_path / "elf.o").read_bytes() == before


def test_ptxas_keeps_its_version_and_its_errors(tmp_path):
    assert b"release 13" in tool("ptxas", "--version").stdout
    assert tool("ptxas", tmp_path / "missing.ptx").returncode != 0
    (tmp_path / "a.ptx").write_bytes(text_of(TWICE))
    result = tool("ptxas", "-arch=sm_86", tmp_path / "a.ptx", "-o", tmp_path / "no/such/folder")
    assert result.returncode != 0
    assert b"no/such/folder" in result.stderr
    result = tool("ptxas", "-arch=sm_86", "-", input=WHOLE_PTX.replace(b"ret;", b"rte;"), cwd=tmp_path)
    assert result.returncode != 0
    assert b"rte" in result.stderr


def test_nvcc_gives_a_cubin_for_both(tmp_path):
    (tmp_path / "k.cu").write_bytes(TWICE + KERNEL)
    assert tool("nvcc", "--cubin", "-arch=sm_86", "k.cu", cwd=tmp_path).returncode == 0
    assert runs_on_both((tmp_path / "k.cubin").read_bytes())


def test_a_fat_binary_gains_one_image_of_ptx_and_keeps_nvidias_cubins(tmp_path):
    """The result must be what the tools give, without Rewarp, to someone who asks for that PTX."""
    outside = {name: value for name, value in os.environ.items() if name != "LD_AUDIT"}
    for number in (80, 86, 90):
        (tmp_path / f"{number}.ptx").write_bytes(WHOLE_PTX.replace(b"sm_86", b"sm_%d" % number))

    def build(*more, env=None):
        for number in (80, 86, 90):
            words = f"-arch=sm_{number}", f"{number}.ptx", "-o", f"{number}.cubin"
            assert tool("ptxas", *words, cwd=tmp_path, env=env).returncode == 0
        images = (f"--image3=kind=elf,sm={number},file={number}.cubin" for number in (80, 86, 90))
        assert tool("fatbinary", "--create=all", *images, *more, cwd=tmp_path, env=env).returncode == 0
        return (tmp_path / "all").read_bytes()

    with_ptx = "--image3=kind=ptx,sm=86,file=86.ptx"
    assert build() == build(with_ptx) == build(with_ptx, env=outside)
    assert runs_on_both(build())


PROGRAM = """
__global__ void set(int* number) { *number = 41; }
int main() {
  int* number;
  if (cudaMallocManaged(&number, sizeof *number)) return 1;
  set<<<1, 1>>>(number);
  return cudaDeviceSynchronize() ? 2 : *number;
}"""


@pytest.mark.parametrize("flags", ["-arch=native", "-rdc=true -gencode arch=compute_80,code=sm_80"])
def test_programs_built_for_machine_code_alone_run(tmp_path, flags):
    (tmp_path / "main.cu").write_text(PROGRAM)
    result = tool("nvcc", *flags.split(), "main.cu", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert subprocess.run([tmp_path / "a.out"], check=False).returncode == 41


def test_a_program_built_from_lto_ir_alone_runs(tmp_path):
    """The newest toolkit has the optimiser, though its wheel puts it where nvlink does not look."""
    newest = COMPILERS.parent / "cuda-newest"
    toolkit = shutil.copytree(newest, tmp_path / "toolkit", symlinks=True, copy_function=os.symlink)
    (toolkit / "bin/nvcc").unlink()
    shutil.copy(newest / "bin/nvcc", toolkit / "bin")  # It finds the rest from where it really is.
    (toolkit / "nvvm/lib64").mkdir()
    (toolkit / "nvvm/lib64/libnvvm.so").symlink_to(newest / "lib/libnvvm.so.4")
    (tmp_path / "main.cu").write_text(PROGRAM)
    for flags in ("-dc -gencode arch=compute_86,code=lto_86 main.cu", "-dlto -arch=sm_86 main.o"):
        subprocess.run([toolkit / "bin/nvcc", *flags.split()], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], check=False).returncode == 41
