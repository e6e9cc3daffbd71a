import json
import lzma
import random
import shutil
import struct
import tarfile
import zipfile

import pytest
from conftest import (
    BUILD,
    PROGRAMS,
    REWARP,
    VECTOR_ADD,
    compile_c,
    compile_ptx_loader,
    execute,
    json_of,
    ptx_text,
    rewarp,
    unprivileged,
    write,
)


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


def library(path, source="", *flags):
    return compile_c(path, source, "-shared", f"-Wl,-soname,{path.name},--no-as-needed", *flags)


def program(path, *flags, source="int main(void) {}"):
    return compile_c(path, source, "-Wl,--no-as-needed", *flags)


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    return target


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
    names = ["cuInit", "cuGLInit", "cuFromTheFuture"]
    driver = library(folder / "lib/libcuda.so.1", "".join(f"void {name}(void) {{}}" for name in names))
    calls = "".join(f"void {name}(void); {name}();" for name in names)
    engine = library(
        folder / "lib/libengine.so", f"void run(void) {{ {calls} }}", driver, library(folder / "lib/libnvinfer.so.10")
    )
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
    assert scan(folder, 1)["verdict"] == scan(folder / "empty", 1)["verdict"] == "unknown"
    compile_c(folder / "plain", "int main(void) {}")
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


def test_a_linked_folder_is_followed(folder):
    copy(PROGRAMS / "no_ptx", folder / "real/app")
    (folder / "app").mkdir()
    (folder / "app/bin").symlink_to("../real")
    assert scan(folder / "app", 1)["verdict"] == "will-not-run"


def test_what_cannot_be_read_is_named_and_is_not_called_free_of_cuda(folder):
    program(folder / "plain")
    copy(PROGRAMS / "no_ptx", folder / "locked/app").parent.chmod(0)
    copy(PROGRAMS / "no_ptx", folder / "secret").chmod(0)
    write(folder / "broken.whl", "PK, and no more")
    (folder / "up").symlink_to("..")
    report = json_of(execute(*unprivileged(), REWARP, "scan", folder, "--json"), "scan", 1)
    (folder / "locked").chmod(0o700)
    assert report["verdict"] == "unknown"
    named = [file["path"].removeprefix(f"{folder}/") for file in report["files"] if file["problem"]]
    assert named == ["broken.whl", "locked", "secret", "up"]


@pytest.mark.parametrize("name", ["a.whl", "a.zip", "a.tar.bz2", "a.conda"])
@pytest.mark.parametrize(("content", "verdict"), [(VECTOR_ADD, "should-run"), (PROGRAMS / "no_ptx", "will-not-run")])
def test_archives(folder, name, content, verdict):
    def pack(archive, member, *options):
        result = execute("cmake", "-E", "tar", "cf", archive, *options, member, cwd=folder, env={"LC_ALL": "C.UTF-8"})
        assert result.returncode == 0, result.stderr

    copy(content, folder / "库/app")
    if name == "a.conda":
        pack("pkg-a.tar.zst", "库/app", "--zstd")
        pack(name, "pkg-a.tar.zst", "--format=zip")
    elif name == "a.tar.bz2":
        with tarfile.open(folder / name, "w:bz2") as archive:
            archive.add(content, "../库/app")
    else:
        with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(content, "库/app")
    (folder / "tmp").mkdir()
    report = json.loads(rewarp("scan", folder / name, "--json", env={"TMPDIR": folder / "tmp"}).stdout)
    assert report["verdict"] == verdict and report["files"][0]["path"].endswith("库/app")
    assert list((folder / "tmp").iterdir()) == []


def test_compressed_ptx(folder):
    (folder / "k.ptx.xz").write_bytes(lzma.compress(ptx_text(k="").encode()))
    assert scan(folder, 0)["files"][0]["kernels"] == 1


def test_an_archive_that_unpacks_to_far_too_much_is_refused(folder):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("k.ptx", "w") as member:
            member.writelines([bytes(1 << 20)] * 260)
    assert "unpacks to more" in scan(folder / "a.zip", 1)["files"][0]["problem"]


def test_few_files_are_mapped_at_once(folder):
    """Together these sparse files would take 3 GB of the address space."""
    for index in range(3000):
        with open(folder / f"{index}.ptx", "w") as file:
            file.write(ptx_text(k=""))
            file.truncate(1 << 20)
    result = execute(
        "sh", "-c", 'ulimit -v 2500000; MALLOC_ARENA_MAX=1 exec "$@"', "-", REWARP, "scan", folder, "--json"
    )
    assert sum(file["kernels"] for file in json_of(result, "scan")["files"]) == 3000


def test_a_runtime_that_this_machine_lacks_is_named(folder):
    runtime = library(folder / "elsewhere/libcudart.so.7")
    app = program(folder / "bin/app", runtime)
    report = scan(app, 1)
    assert (report["verdict"], report["missing_libraries"]) == ("will-not-run", {"libcudart.so.7": str(app)})
    assert rewarp("run", app).returncode == 127
    assert rewarp("scan", app, env={"LD_LIBRARY_PATH": runtime.parent}).returncode == 0


@pytest.mark.parametrize(
    ("version", "verdict"), [("13.0", "should-run"), ("13.90", "may-run"), ("19.0", "will-not-run")]
)
def test_a_runtime_that_is_newer_than_we_serve(folder, version, verdict):
    packages = folder / "site-packages"
    runtime = library(packages / f"nvidia/lib/libcudart.so.{version[:2]}")
    (packages / f"nvidia_cuda_runtime-{version}.1.dist-info").mkdir()
    app = program(folder / "app", runtime, f"-Wl,-rpath,{runtime.parent}")
    assert json.loads(rewarp("scan", app, "--json").stdout)["verdict"] == verdict


def test_a_python_package_finds_the_libraries_of_other_packages(folder):
    runtime = library(folder / "site-packages/nvidia/cu7/lib/libcudart.so.7")
    assert scan(library(folder / "site-packages/mine/ops.so", "", runtime).parent, 0)["verdict"] == "should-run"


def test_a_program_from_a_newer_nvcc(folder):
    (folder / "a.fatbin").write_bytes(fat_binary(ptx_text(k="").replace(".version 7.0", ".version 9.40")))
    assert "Too new: it uses CUDA 13.40" in rewarp("scan", folder).stdout


@pytest.mark.parametrize("path", sorted(BUILD.glob("share/rewarp/interfaces/*.json")), ids=lambda path: path.stem)
def test_the_refused_functions_of_every_library(folder, path):
    interface = json.loads(path.read_text())
    names = [*list(interface["unsupported"])[:1], interface["prefixes"][0] + "FromTheFuture"]
    stem = {"cublaslt": "cublasLt", "nvml": "nvidia-ml"}.get(path.stem, path.stem)
    soname = max(BUILD.glob(f"lib/rewarp/lib{stem}.so.*")).name
    stub = library(folder / "stub" / soname, "".join(f"void {name}(void) {{}}" for name in names))
    calls = "".join(f"void {name}(void); {name}();" for name in names)
    app = program(folder / "app", stub, source=f"int main(void) {{ {calls} }}")
    assert set(scan(app, 1)["missing_functions"]) == set(names)


def test_a_function_of_the_runtime_that_needs_a_refused_one(folder):
    names = ["cudaMemGetInfo", "cudaGraphicsGLRegisterBuffer"]
    runtime = library(folder / "libcudart.so.13", "".join(f"void {name}(void) {{}}" for name in names))
    calls = "".join(f"void {name}(void); {name}();" for name in names)
    app = program(folder / "app", runtime, source=f"int main(void) {{ {calls} }}")
    assert list(scan(app, 1)["missing_functions"]) == names[1:]


def test_libraries_that_are_opened_by_name(folder):
    source = 'int dlopen(); int main(void) { return dlopen("libcuda.so.1", 2) + dlopen("libnvoptix.so.1", 2); }'
    report = scan(program(folder / "app", source=source), 1)
    assert (report["verdict"], list(report["opened_by_name"])) == ("may-run", ["libcuda.so.1"])
    assert report["unserved_libraries"] == {"libnvoptix.so.1": "OptiX"}


def test_an_environment_is_judged_package_by_package(folder):
    packages = folder / "lib/python3.12/site-packages"
    for index in range(3):
        copy(VECTOR_ADD, packages / f"good/{index}.so")
    copy(PROGRAMS / "no_ptx", folder / "lib/libtorch_cuda.so")
    write(folder / "conda-meta/libtorch-1.json", json.dumps({"name": "libtorch", "files": ["lib/libtorch_cuda.so"]}))
    library(packages / "vision/ops.so", "", library(folder.parent / "libtorch_cuda.so"))
    library(packages / "numpy.libs/libplain.so")
    report = scan(folder, 1)
    verdicts = {package["name"]: package["verdict"] for package in report["packages"]}
    assert verdicts == {"good": "should-run", "libtorch": "will-not-run", "vision": "may-run"}
    assert report["verdict"] == "may-run" and "libtorch will not run" in report["explanation"]
    assert "CONDA_OVERRIDE_CUDA=13.0 conda create" in report["packages"][1]["explanation"]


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
