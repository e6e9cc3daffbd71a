import random
import shutil
import struct

import pytest
from conftest import PROGRAMS, VECTOR_ADD, compile_c, compile_ptx_loader, json_of, ptx_text, rewarp


def scan(path, status):
    return json_of(rewarp("scan", path, "--json"), "scan", status)


def pe_file(fat_binary, library, function):
    """A 64-bit PE file with one import and one section of GPU code."""
    imports = struct.pack("<5I20x2Q", 0x1028, 0, 0, 0x1080, 0x1028, 0x1038, 0) + b"\0\0" + function.encode()
    imports = (imports.ljust(0x80, b"\0") + library.encode()).ljust(0x100, b"\0")
    header = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sHH12xHH", 0x40, b"PE", 0x8664, 2, 240, 0)
    header += struct.pack("<H106xI8xII112x", 0x20B, 16, 0x1000, 40)
    header += struct.pack("<8s4I16x", b".idata", 0x100, 0x1000, 0x100, 0x200)
    header += struct.pack("<8s4I16x", b".nv_fatb", len(fat_binary), 0x2000, len(fat_binary), 0x300)
    return header.ljust(0x200, b"\0") + imports + fat_binary


def fat_binary(ptx):
    payload = ptx.encode().ljust(len(ptx) // 8 * 8 + 8, b"\0")
    entry = struct.pack("<HHIQ8xHHI8xQ16x", 1, 0x101, 64, len(payload), 0, 7, 75, 0x11) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


def test_an_ordinary_program(folder):
    report = scan(shutil.copy(VECTOR_ADD, folder), 0)
    assert report["verdict"] == "should-run"
    assert [(file["kernels"], file["machine_code_modules"]) for file in report["files"]] == [(1, 0)]
    assert rewarp("scan", folder).stdout.splitlines()[-1].startswith("Verdict: It should run")


def test_machine_code_only():
    report = scan(PROGRAMS / "no_ptx", 1)
    assert (report["verdict"], report["files"][0]["machine_architectures"]) == ("will-not-run", [80])
    assert "code=compute_" in report["explanation"]


def test_kernels_that_do_not_translate(folder):
    (folder / "k.ptx").write_text(ptx_text(good="", bad="frobnicate.b32;", worse="frobnicate.b32;"))
    report = scan(folder, 1)
    (failure,) = report["files"][0]["failures"]
    assert (report["verdict"], failure["kernels"], failure["example"]) == ("may-run", 2, "bad")
    assert "frobnicate" in failure["cause"]


def test_imports_of_the_libraries_that_a_program_finds(folder):
    def library(name, source, *flags):
        return compile_c(folder / "lib" / name, source, "-shared", f"-Wl,-soname,{name},--no-as-needed", *flags)

    names = ["cuInit", "cuGLInit", "cuFromTheFuture"]
    driver = library("libcuda.so.1", "".join(f"void {name}(void) {{}}" for name in names))
    calls = "".join(f"void {name}(void); {name}();" for name in names)
    engine = library("libengine.so", f"void run(void) {{ {calls} }}", driver, library("libnvinfer.so.10", ""))
    flags = ["-Wl,--no-as-needed,-rpath,$ORIGIN/../lib", engine]
    report = scan(compile_c(folder / "bin/app", "int main(void) {}", *flags), 1)
    assert report["unserved_libraries"] == {"libnvinfer.so.10": "TensorRT"}
    assert set(report["missing_functions"]) == {"cuGLInit", "cuFromTheFuture"}


def test_a_windows_program(folder):
    (folder / "游戏.exe").write_bytes(pe_file(fat_binary(ptx_text(k="")), "nvcuda.dll", "cuGLInit"))
    (folder / "nvngx_dlss.dll").touch()
    report = scan(folder, 1)
    assert (report["files"][0]["kernels"], list(report["missing_functions"])) == (1, ["cuGLInit"])
    assert report["unserved_libraries"] == {"nvngx_dlss.dll": "DLSS"}


def test_no_cuda_and_no_file(folder):
    (folder / "empty").touch()
    (folder / "loop").symlink_to(folder)
    (folder / "dangling").symlink_to("nowhere")
    assert scan(folder, 0)["verdict"] == "no-cuda"
    assert "does not exist" in rewarp("scan", folder / "none").stderr


def test_damaged_files_are_named(folder):
    whole = pe_file(fat_binary(ptx_text(k="")), "nvcuda.dll", "cuInit")
    generator = random.Random(1)
    for index in range(300):
        damaged = bytearray(whole)
        for _ in range(12):
            damaged[generator.randrange(2, len(damaged))] = generator.randrange(256)
        (folder / f"{index}.exe").write_bytes(damaged)
    (folder / "short").write_bytes(VECTOR_ADD.read_bytes()[:5000])
    problems = {file["path"]: file["problem"] for file in scan(folder, 1)["files"]}
    assert "damaged ELF" in problems[str(folder / "short")]


def test_precompile_resumes_and_the_cache_can_be_pruned(folder):
    def run(*words, status=0):
        return json_of(rewarp(*words, "--cache-dir", folder / "缓存", "--json"), words[0], status)

    (folder / "k.ptx").write_text(ptx_text(a="", b="trap;", c="frobnicate.b32;"))
    first = run("precompile", VECTOR_ADD, "--target", "gfx1100")
    assert (first["kernels"], first["new_entries"]) == (1, 1)
    second = run("precompile", VECTOR_ADD, folder / "k.ptx", "--target", "gfx1100", "--target", "gfx942", status=1)
    assert (second["kernels"], second["failed_kernels"], second["new_entries"]) == (4, 1, 5)

    (folder / "缓存/notes.txt").write_text("mine")
    full = run("cache")
    assert full["entries"] == run("cache", "prune")["entries"] == 6
    assert 0 < run("cache", "prune", "--to", str(full["bytes"] - 1))["entries"] < 6
    assert run("cache", "clear")["entries"] == 0
    assert (folder / "缓存/notes.txt").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["precompile", VECTOR_ADD, "--target", "gfx9999"], "not a supported GPU"),
        (["precompile", VECTOR_ADD, "--device", "cpu"], "--target"),
        (["cache", "prune", "--to", "much"], "K, M or G"),
        (["cache", "burn"], "burn"),
    ],
)
def test_usage(words, message):
    result = rewarp(*words)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_a_launch_finds_what_precompile_left_for_whole_rows(folder):
    body = ".reg .b32 y; .reg .pred t; mov.u32 y, %tid.y; setp.eq.u32 t, y, 0; @t bar.sync 0; @!t bar.sync 0;"
    (folder / "k.ptx").write_text(ptx_text(k=body))
    settings = {"REWARP_CACHE_DIR": folder / "cache", "REWARP_LOG": "debug"}
    result = rewarp("precompile", folder / "k.ptx", "--target", "gfx1100", env=settings)
    assert result.returncode == 0 and "dispatch form" not in result.stderr
    for width, entries in ((32, 1), (16, 2)):
        program = compile_ptx_loader(folder / "load", width=width, height=2)
        result = rewarp("run", "--device", "sim:gfx1100", "--", program, folder / "k.ptx", env=settings)
        assert result.returncode == 0, result.stderr
        assert json_of(rewarp("cache", "--json", env=settings), "cache")["entries"] == entries
