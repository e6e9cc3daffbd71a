import os
import shutil

import pytest
from conftest import BUILD, ROOT, execute, json_of, rewarp, write

CASES = ROOT / "tests/tools/port/cases"
HIPIFY = BUILD / "lib/rewarp/hipify"
CUDA = "#include <cuda_runtime.h>\nvoid f() { cudaFree(0); }\n"
HIP = "#include <hip/hip_runtime.h>\nvoid f() { hipFree(0); }\n"
WARP = "__device__ int f() { return warpSize; }\n"


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name[0] != "."
    }


@pytest.mark.parametrize(
    "source", [*sorted(CASES.glob("*.cu")), ROOT / "tests/tools/port/agreement.cu"], ids=lambda path: path.stem
)
def test_nothing_is_left_and_porting_again_changes_nothing(source, folder):
    assert json_of(rewarp("port", source, "-o", folder / "once", "--json"), "port")["left"] == []
    assert json_of(rewarp("port", folder / "once", "-o", folder / "twice", "--json"), "port")["changed"] == []
    assert contents(folder / "once") == contents(folder / "twice")


def test_cases_that_need_libraries_name_amds(folder):
    for name in ("thrust_stream", "cub_primitives"):
        rewarp("port", CASES / f"{name}.cu", "-o", folder)
    thrust, cub = (folder / "thrust_stream.cu").read_text(), (folder / "cub_primitives.cu").read_text()
    assert "thrust::hip::par_nosync.on(stream)" in thrust and "<thrust/system/hip/execution_policy.h>" in thrust
    assert "hipcub::WarpReduce<int, 32>" in cub and "<cub/" not in cub
    assert "cuda" not in thrust + cub


def test_bytes_are_kept_and_a_simple_program_is_plain_hip(folder):
    rewarp("port", CASES / "encodings.cu", "-o", folder)
    expected = (CASES / "encodings.cu").read_bytes().replace(b"cuda", b"hip")
    expected = expected.replace(b"#include <cstdio>", b"#include <hip/hip_runtime.h>\r\n#include <cstdio>")
    assert list(contents(folder).values()) == [expected]


def test_utf16_becomes_utf8(folder):
    (folder / "a.cu").write_text("// é\n" + CUDA, encoding="utf-16")
    assert rewarp("port", folder / "a.cu", "-o", folder / "out").returncode == 0
    assert (folder / "out/a.cu").read_text(encoding="utf-8-sig") == "// é\n" + HIP


def test_what_is_left_is_reported_with_its_place(folder):
    source = write(folder / "a.cu", "void f() {\n  cudaGraphSetConditional(0, 0);\n}\n")
    result = rewarp("port", source, "-o", folder / "out")
    assert result.returncode == 1
    assert f"{source}:2:3: left: HIP has no counterpart of cudaGraphSetConditional" in result.stderr
    (left,) = json_of(rewarp("port", source, "-o", folder / "out", "--json"), "port", status=1)["left"]
    assert (left["line"], left["column"], left["rule"]) == (2, 3, "no-counterpart")


def test_bad_input_gets_a_message_and_writes_nothing(folder):
    (folder / "a.cu").write_bytes(b"\x7fELF\0\0cudaFree")
    for name, cause in (("a.cu", "not a text file"), ("absent.cu", "cannot read")):
        result = rewarp("port", folder / name, "-o", folder / "out")
        assert result.returncode == 1 and cause in result.stderr
    assert not (folder / "out").exists()
    assert rewarp("port", folder).returncode == 2


def test_a_folder_is_copied_whole_but_never_onto_itself(folder):
    write(folder / "src/a.cu", CUDA)
    write(folder / "run", "cudaFree").chmod(0o755)
    for _ in range(2):
        assert rewarp("port", folder, "-o", folder / "out").returncode == 0
    assert sorted(map(str, contents(folder / "out"))) == ["run", "src/a.cu"]
    assert os.access(folder / "out/run", os.X_OK)
    assert "--in-place" in rewarp("port", folder, "-o", folder).stderr
    assert (folder / "src/a.cu").read_text() == CUDA


def test_a_single_file_brings_its_headers(folder):
    write(folder / "a/include/b.h", CUDA)
    write(folder / "up.h", CUDA)
    source = write(folder / "a/a.cu", '#include <b.h>\n#include "../up.h"\n')
    result = rewarp("port", source, "-I", folder / "a/include", "-o", folder / "out")
    assert (folder / "out/b.h").read_text() == HIP
    assert result.returncode == 1 and "lies outside" in result.stderr


def test_edits_in_the_output_are_kept(folder):
    source, edited = write(folder / "a.cu", CUDA), folder / "out/a.cu"
    rewarp("port", source, "-o", folder / "out")
    edited.write_text(HIP + "// mine\n")
    assert rewarp("port", source, "-o", folder / "out").returncode == 0
    source.write_text(CUDA + "\n")
    assert rewarp("port", source, "-o", folder / "out").returncode == 1
    assert edited.read_text().endswith("// mine\n")
    assert rewarp("port", source, "-o", folder / "out", "--force").returncode == 0
    assert edited.read_text() == HIP + "\n"


def test_files_ported_one_by_one_share_the_support_header(folder):
    rewarp("port", write(folder / "a.cu", WARP), "-o", folder / "out")
    rewarp("port", write(folder / "b.cu", "int v = CUDA_VERSION;\n"), "-o", folder / "out")
    header = (folder / "out/rewarp_hip.h").read_text()
    assert "rewarp_warpSize" in header and "REWARP_CUDA_VERSION" in header


def test_in_place_keeps_every_backup_and_later_edits(folder):
    source = write(folder / "a.cu", CUDA)
    rewarp("port", folder, "--in-place")
    source.write_text(HIP + "auto mine = cudaSuccess;\n")
    rewarp("port", folder, "--in-place")
    assert source.read_text() == HIP + "auto mine = hipSuccess;\n"
    assert (folder / "a.cu.prehip").read_text() == CUDA
    assert (folder / "a.cu.prehip.1").read_text().endswith("cudaSuccess;\n")


def test_the_diff_is_a_patch_that_gives_the_ported_project(folder):
    project = shutil.copytree(ROOT / "examples/contrast", folder / "project")
    write(project / "last.cu", CUDA.strip())
    before = contents(project)
    diff = rewarp("port", project, "--diff").stdout
    assert contents(project) == before
    rewarp("port", project, "-o", folder / "out")
    assert execute("git", "apply", "-", cwd=project, stdin=diff, env={"GIT_DIR": "none"}).returncode == 0
    assert contents(project) == contents(folder / "out")


def test_hipify_perl_stand_in(folder):
    perl, source = HIPIFY / "hipify-perl", write(folder / "a.cu", CUDA)
    assert execute(perl, source).stdout == HIP
    examined = execute(perl, "-examine", source)
    assert examined.stdout == "" and "1  cudaFree became hipFree" in examined.stderr
    execute(perl, f"-o={folder}/b.cpp", source)
    execute(perl, "--inplace", source)
    assert [(folder / name).read_text() for name in ("b.cpp", "a.cu", "a.cu.prehip")] == [HIP, HIP, CUDA]
    assert execute(perl, "-roc", source).returncode == 2


def test_hipify_clang_stand_in_writes_files_that_stand_alone(folder):
    clang, source = HIPIFY / "hipify-clang", write(folder / "a.cu", WARP)
    assert (
        execute(clang, source, "-I", folder, "-DX=1", "--cuda-path=/none", "--", "-std=c++17", "-x", "cuda").returncode
        == 0
    )
    ported = (folder / "a.cu.hip").read_text()
    assert "constexpr int rewarp_warpSize" in ported
    execute(clang, folder / "a.cu.hip", "-o-dir", folder / "out")
    assert (folder / "out/a.cu.hip.hip").read_text() == ported


def test_a_name_that_one_file_defines_is_still_cudas_in_another(folder):
    write(folder / "a.cpp", "static unsigned umin(unsigned a, unsigned b);\nauto x = umin(1, 2);\n")
    write(folder / "b.cu", "auto y = umin(1, 2);\n")
    assert json_of(rewarp("port", folder, "--in-place", "--json"), "port")["files"] == ["b.cu", "rewarp_hip.h"]


def test_whatever_code_includes_is_code(folder):
    write(folder / "z.cu", '#include <random>\n#include "a.def"\n')
    write(folder / "a.def", '#include "parts/b.txt"\n')
    for name in ("parts/b.txt", "config.h.in", "random", "notes.txt"):
        write(folder / name, "auto status = cudaSuccess;\n")
    files = json_of(rewarp("port", folder, "--in-place", "--json"), "port")["files"]
    assert files == ["config.h.in", "parts/b.txt", "z.cu"]


@pytest.mark.parametrize("name", ["kernel.cu", "kernel.cuh", "kernel.h"])
def test_a_file_that_is_compiled_at_run_time_stands_alone(folder, name):
    write(folder / "main.cpp", f'void f() {{ nvrtcCreateProgram(&p, read("{name}"), 0, 0, 0, 0); }}\n')
    write(folder / name, WARP)
    json_of(rewarp("port", folder, "--in-place", "--json"), "port")
    assert "rewarp_warpSize" in (folder / name).read_text()
    assert "rewarp_hip.h" not in (folder / name).read_text()


@pytest.mark.parametrize(
    ("program", "rules"),
    [("programs/lock_step.cu", {"inline-ptx", "lockstep"}), ("driver/runtime/children.cu", {"device-launch"})],
)
def test_the_suites_programs_that_hip_cannot_express_are_reported(folder, program, rules):
    report = json_of(rewarp("port", ROOT / "tests" / program, "-o", folder, "--json"), "port", 1)
    assert rules <= {finding["rule"] for finding in report["left"]}


def test_thrust_is_included_before_the_macros_that_keep_the_last_error(folder):
    source = write(folder / "a.cu", "#include <thrust/sort.h>\nvoid f() { cudaGetLastError(); }\n")
    rewarp("port", source, "-o", folder / "out")
    header = (folder / "out/rewarp_hip.h").read_text()
    assert header.index("#include <thrust/") < header.index("#define hipMallocManaged")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_tree_for_both_vendors_writes_only_the_line_that_differs_twice(folder, end):
    head = ["#include <cuda_runtime.h>", "void f() {  // A comment."]
    line, tail = "  k<<<{1, 2}, 8>>>();", ["  cudaFree(0);", "}"]
    (folder / "a.cu").write_bytes(end.join([*head, line, *tail]).encode())
    assert rewarp("port", folder / "a.cu", "-o", folder / "out", "--dual").returncode == 0
    twice = [
        "#ifdef __HIP_PLATFORM_AMD__",
        "  k<<<dim3(1, 2), 8>>>();",
        "#else  // CUDA",
        line,
        "#endif  // HIP or CUDA",
    ]
    assert (folder / "out/a.cu").read_bytes().decode() == end.join([*head, *twice, *tail])
    assert "#define cudaFree hipFree\n" in (folder / "out/rewarp_hip/rewarp_names.h").read_text()
