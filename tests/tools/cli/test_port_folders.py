"""What `port` and the other commands that write files do to the folders that they are given."""

import os
import random
import shutil

import pytest
from conftest import BUILD, REWARP, VECTOR_ADD, execute, json_of, mode_of, rewarp, snapshot, unprivileged, write

HIPIFY = BUILD / "lib/rewarp/hipify/hipify-perl"
CUDA = "#include <cuda_runtime.h>\nvoid f() { cudaFree(0); }\n"
HIP = "#include <hip/hip_runtime.h>\nvoid f() { hipFree(0); }\n"


@pytest.fixture
def source(folder):
    return write(folder / "src/a.cu", CUDA).parent


@pytest.fixture
def out(folder):
    return folder / "out"


def port(*words, status=0):
    return json_of(rewarp("port", *words, "--json"), "port", status)


def rules_left(*words):
    return [finding["rule"] for finding in port(*words, status=1)["left"]]


@pytest.mark.parametrize("absolute", [False, True])
def test_code_behind_a_link_is_ported_into_the_copy(folder, source, out, absolute):
    shared = write(folder / "common/util.cuh", CUDA)
    (source / "common").symlink_to(shared.parent if absolute else "../common")
    (source / "alias.cu").symlink_to(source / "a.cu" if absolute else "a.cu")
    port(source, "-o", out)
    assert (out / "common/util.cuh").read_text() == (out / "alias.cu").read_text() == HIP
    assert (out / "alias.cu").is_symlink() and not (out / "common").is_symlink()
    assert shared.read_text() == CUDA


def test_a_linked_data_set_stays_a_link_and_a_loop_is_named(folder, source, out):
    write(folder / "sets/a.csv", "1,2")
    (source / "data").symlink_to("../sets")
    (source / "up").symlink_to("..")
    assert rules_left(source, "-o", out / "deep") == ["skipped"]
    assert (out / "deep/data").is_symlink() and (out / "deep/data/a.csv").read_text() == "1,2"


def test_nothing_is_written_through_a_link_in_the_output(folder, source, out):
    write(source / "common/new.cuh", CUDA)
    write(source / "common/util.cuh", CUDA)
    original = write(folder / "common/util.cuh", "// original\n")
    out.mkdir()
    (out / "common").symlink_to("../common")
    (out / "a.cu").symlink_to(original)
    before = snapshot(original.parent)
    assert rules_left(source, "-o", out) == ["edited", "edited"]
    port(source, "-o", out, "--force")
    assert (out / "common/util.cuh").read_text() == (out / "a.cu").read_text() == HIP
    assert snapshot(original.parent) == before


def test_a_source_inside_the_output_is_never_replaced(folder, source):
    write(source / "src/a.cu", CUDA + "// inner\n")
    assert rules_left(source, "-o", folder, "--force") == ["edited"]
    assert (source / "a.cu").read_text() == CUDA


def test_files_outside_the_project_are_not_rewritten(folder, source):
    write(folder / "shared/b.cuh", CUDA)
    (source / "b.cuh").symlink_to("../shared/b.cuh")
    (source / "common").symlink_to("../shared")
    before = snapshot(folder / "shared")
    assert "b.cuh" not in rewarp("port", source, "--diff").stdout
    assert rules_left(source, "--in-place") == ["outside", "outside"]
    assert (source / "a.cu").read_text() == HIP and snapshot(folder / "shared") == before


def test_two_sources_of_one_name(folder, source, out):
    other = write(folder / "other/a.cu", CUDA + "// other\n")
    port(source / "a.cu", "-o", out)
    assert rules_left(other, "-o", out) == ["collision"]
    assert (out / "a.cu").read_text() == HIP
    result = execute(HIPIFY, "-o-dir", out, source / "a.cu", other)
    assert result.returncode == 2 and "would both be written" in result.stderr


def test_two_headers_of_one_name(folder, source, out):
    write(source / "a.cu", '#include "b.h"\n#include <b.h>\n')
    write(source / "b.h", CUDA)
    write(folder / "include/b.h", CUDA)
    assert rules_left(source / "a.cu", "-I", folder / "include", "-o", out) == ["collision"]


def test_a_project_that_was_moved_is_still_the_same(folder, source, out):
    port(source, "-o", out)
    write(source.rename(folder / "moved") / "a.cu", CUDA + "\n")
    port(folder / "moved", "-o", out)
    assert (out / "a.cu").read_text() == HIP + "\n"


def test_copies_keep_modes_within_the_umask(source, out):
    write(source / "private/key.txt", "secret").chmod(0o600)
    write(source / "run", "true").chmod(0o777)
    (source / "private").chmod(0o700)
    source.chmod(0o710)
    rewarp("port", source, "-o", out, umask=0o027)
    modes = [mode_of(out / name) for name in (".", "private", "private/key.txt", "run", "a.cu", ".rewarp-port")]
    assert modes == [0o710, 0o700, 0o600, 0o750, 0o640, 0o640]

    (source / "run").chmod(0o700)
    (out / "a.cu").chmod(0o600)
    write(source / "a.cu", CUDA + "\n")
    port(source, "-o", out)
    assert (mode_of(out / "run"), mode_of(out / "a.cu")) == (0o700, 0o600)


def test_files_that_are_replaced_keep_their_modes(source):
    write(source / "b.cu", CUDA).chmod(0o600)
    execute(HIPIFY, "-inplace", "-no-backup", source / "b.cu")
    (source / "a.cu").chmod(0o660)
    port(source, "--in-place")
    assert [mode_of(source / name) for name in ("b.cu", "a.cu", "a.cu.prehip")] == [0o600, 0o660, 0o640]


@pytest.mark.parametrize("writer", ["report", "hipify-perl"])
def test_an_output_file_is_written_to_and_not_replaced(folder, source, writer):
    def run(output, umask=0o022):
        words = [REWARP, "report", "--device=amd:99"] if writer == "report" else [HIPIFY, source / "a.cu"]
        return execute(*words, "-o", output, umask=umask)

    run(folder / "new", umask=0o077)
    assert mode_of(folder / "new") == 0o600
    start = (folder / "new").read_text()[:12]

    (folder / "link").symlink_to(write(folder / "real", "old").name)
    run(folder / "link")
    assert (folder / "link").is_symlink() and (folder / "real").read_text().startswith(start)

    os.mkfifo(folder / "pipe")
    pipe = os.open(folder / "pipe", os.O_RDWR | os.O_NONBLOCK)
    run(folder / "pipe")
    assert (folder / "pipe").is_fifo() and os.read(pipe, 12).decode() == start
    os.close(pipe)
    assert run("/dev/stdout").stdout.startswith(start)


@pytest.mark.parametrize("place", [".venv/include", "third_party"])
def test_nvidias_headers_are_not_the_projects_own(source, out, place):
    text = "/* Copyright NVIDIA Corporation */\nint cublasCreate(void*);\nauto status = cudaSuccess;\n"
    write(source / ".venv/pyvenv.cfg", "")
    header = write(source / place / "cublas_v2.h", text)
    write(source / "a.cu", "#include <cublas_v2.h>\nint f() { return cublasCreate(0); }\n")
    assert {hint["rule"] for hint in port(source, "-o", out)["hints"]} == {"skipped"}
    assert "hipblasCreate" in (out / "a.cu").read_text() and not (out / ".venv").exists()
    port(source, "--in-place")
    assert header.read_text() == text


def test_a_folder_that_was_built_in_is_ported_and_a_build_folder_is_named(source, out):
    for name in ("lib/CMakeLists.txt", "lib/CMakeCache.txt", "lib/CMakeFiles/trial.cu", "build/CMakeCache.txt"):
        write(source / name, "")
    write(source / "lib/b.cu", CUDA)
    assert str(source / "build") in [hint["file"] for hint in port(source, "-o", out)["hints"]]
    assert sorted(path.name for path in (out / "lib").iterdir()) == ["CMakeLists.txt", "b.cu"]
    assert (out / "lib/b.cu").read_text() == HIP
    write(source / "build/mine.cu", CUDA)
    assert rules_left(source, "-o", out) == ["skipped"]


def test_what_cannot_be_read_is_left_and_its_earlier_copy_stays(source, out):
    write(source / "locked/b.cu", CUDA)
    write(source / "data.bin", "data")
    port(source, "-o", out)
    (source / "locked").chmod(0)
    (source / "data.bin").chmod(0)
    os.mkfifo(source / "pipe")
    left = json_of(execute(*unprivileged(), REWARP, "port", "--no-check", source, "-o", out, "--json"), "port", 1)[
        "left"
    ]
    (source / "locked").chmod(0o700)
    assert [finding["file"] for finding in left] == [str(source / name) for name in ("data.bin", "locked", "pipe")]
    assert (out / "locked/b.cu").read_text() == HIP


def test_a_second_port_follows_renames_links_and_empty_folders(source, out):
    write(source / "old/b.cu", CUDA)
    write(source / "edited.cu", CUDA)
    (source / "current.cu").symlink_to("old/b.cu")
    port(source, "-o", out)
    (source / "old").rename(source / "new")
    (source / "current.cu").unlink()
    (source / "current.cu").symlink_to("a.cu")
    (source / "obj").mkdir()
    (source / "edited.cu").unlink()
    write(out / "edited.cu", "mine")
    assert rules_left(source, "-o", out, "--force") == ["stale"]
    names = sorted(map(str, snapshot(out)))
    assert names == [".rewarp-port", "a.cu", "current.cu", "edited.cu", "new", "new/b.cu", "obj"]
    assert str((out / "current.cu").readlink()) == "a.cu"


def test_a_tree_that_release_0_1_ported(source, out):
    names = ["a.cu", "edited.cu", "gone.cu"]
    write(out / ".rewarp-port", "".join(f"ea88ce20ab3a6509db455ba32f606af0 {name}\n" for name in names))
    for name in names:
        write(out / name, HIP)
    write(out / "edited.cu", "mine")
    for name in names[:2]:
        write(source / name, CUDA + "\n")
    for each in (source, out):
        (each / "link.cu").symlink_to(source / "a.cu")
    assert rules_left(source, "-o", out) == ["edited", "stale"]
    texts = [(out / name).read_text() for name in [*names, "link.cu"]]
    assert texts == [HIP + "\n", "mine", HIP, HIP + "\n"]
    port(source, "-o", out, "--force")
    assert not (out / "gone.cu").exists()


def test_a_folders_port_leaves_what_came_from_elsewhere(folder, source, out):
    port(write(folder / "b.cu", CUDA), "-o", out)
    (folder / "b.cu").unlink()
    port(source, "-o", out)
    assert (out / "b.cu").read_text() == HIP


def test_force_on_one_file_keeps_the_header_that_others_need(folder, out):
    warp = write(folder / "a.cu", "__device__ int f() { return warpSize; }\n")
    port(warp, "-o", out)
    port(write(folder / "b.cu", "int v = CUDA_VERSION;\n"), "-o", out)
    both = (out / "rewarp_hip.h").read_text()
    port(warp, "-o", out, "--force")
    assert (out / "rewarp_hip.h").read_text() == both


@pytest.mark.parametrize("apply", [["patch", "-p1", "--batch"], ["git", "apply", "-"]], ids=lambda words: words[0])
def test_patches_apply_whatever_the_names_and_lines(source, out, apply):
    generator = random.Random(1)
    lines = ["cudaFree(0);\n", "int a;\n", "\n", "}\n{\n", "int w = warpSize;\n", "a = 1;\n" * 5]
    for index, name in enumerate(["my kernels/a b.cu", 'q"\\\t.cu', "程序.cu"] * 30):
        text = "".join(generator.choices(lines, k=generator.randrange(1, 25)))
        write(source / f"{index}{name}", text if index % 4 else text[:-1])
    rewarp("port", source, "-o", out)
    result = execute(*apply, cwd=source, stdin=rewarp("port", source, "--diff").stdout, env={"GIT_DIR": "none"})
    assert result.returncode == 0 and "offset" not in result.stdout and "fuzz" not in result.stdout, result
    (out / ".rewarp-port").unlink()
    patched, ported = ({path: state and state[0] for path, state in snapshot(each).items()} for each in (source, out))
    assert patched == ported


def test_a_data_file_is_copied_in_little_memory(source, out):
    size = 200 << 20
    with open(source / "data.bin", "wb") as file:
        file.truncate(size)
    for _ in range(2):
        result = execute(
            "sh", "-c", 'ulimit -v 150000; exec "$@"', "-", REWARP, "port", "--no-check", source, "-o", out
        )
        assert result.returncode == 0, result.stderr
    assert (out / "data.bin").stat().st_size == size
    (out / "data.bin").unlink()


def test_ports_that_run_side_by_side_wait_for_each_other(folder, out):
    sources = [write(folder / f"{index}.cu", CUDA) for index in range(8)]
    script = 'tool=$0 out=$1; shift; for file; do "$tool" port --no-check "$file" -o "$out" & done; wait'
    execute("sh", "-c", script, REWARP, out, *sources)
    assert len((out / ".rewarp-port").read_text().splitlines()) == 1 + len(sources)


def test_the_simulator_works_from_a_path_with_a_space(folder):
    hip = os.environ.get("HIP_PATH", BUILD.parent / ".deps/hip")
    if not os.path.isdir(hip):
        pytest.skip("HIP is not installed")
    (folder / "bin").mkdir()
    program = shutil.copy(REWARP, folder / "bin")
    (folder / "lib").symlink_to(BUILD / "lib")
    result = execute(program, "run", "--device=sim", "--hip-root", hip, VECTOR_ADD)
    assert (result.stdout, result.stderr) == ("50000 sums, 0 wrong\n", "")
