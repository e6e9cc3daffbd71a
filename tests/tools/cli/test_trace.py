import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from conftest import BUILD, PROGRAMS, REWARP, VECTOR_ADD, compile_ptx_loader, execute, json_of, ptx_text, rewarp


def traced(trace, *command):
    return rewarp("run", "--device", "cpu", "--trace", trace, "--", *command)


def calls_of(summary, function):
    return sum(row["calls"] for row in summary["functions"] if row["name"] == function)


def test_a_good_run(folder):
    result = traced(folder, VECTOR_ADD)
    assert (result.returncode, result.stdout) == (0, "50000 sums, 0 wrong\n")
    log = (folder / "calls.txt").read_text()
    for decoded in ["bytesize=600000) = CUDA_SUCCESS", "attrib=CU_DEVICE_ATTRIBUTE_WARP_SIZE", "->32,", "gridDimX=196"]:
        assert decoded in log
    summary = json_of(rewarp("trace", folder, "--json"), "trace")
    assert summary["first_error"] is None and summary["harmless_misses"] > 0
    events = json.loads((folder / "timeline.json").read_text())["traceEvents"]
    assert len(events) == summary["calls"] == len(log.splitlines())
    (launch,) = [event for event in events if event["cat"] == "cuLaunchKernel"]
    assert (launch["name"], launch["ph"]) == ("_Z3addPKfS0_Pfi", "X")
    (module,) = (folder / "modules").iterdir()
    assert ".entry _Z3add" in module.read_text()


def test_the_summary_leads_with_the_error_that_mattered(folder):
    result = traced(folder, PROGRAMS / "no_ptx")
    assert result.returncode == 1
    first = (folder / "summary.txt").read_text().splitlines()[0]
    assert "CUDA_ERROR_NO_BINARY_FOR_GPU" in first and "no PTX" in first and first in result.stderr


def test_a_compile_error_names_its_module(folder):
    (folder / "坏.ptx").write_text(ptx_text(k="frobnicate.b32;"))
    traced(folder / "t", compile_ptx_loader(folder / "app"), folder / "坏.ptx")
    error = json_of(rewarp("trace", folder / "t", "--json"), "trace", 1)["first_error"]
    assert error["result"] == "CUDA_ERROR_INVALID_PTX" and "坏.ptx:5" in error["message"]
    assert "frobnicate" in (folder / "t" / error["module"]).read_text()


def test_text_that_is_not_utf8_keeps_its_call(folder):
    app = compile_ptx_loader(folder / "app")
    traced(folder / "t", "sh", "-c", 'exec "$0" "$(printf "a\\377\\"\\n\\355\\240\\200")" 2>/dev/null', app)
    assert json.loads((folder / "t/summary.json").read_text())["first_error"]["function"] == "cuModuleLoad"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_log_survives_a_program_that_is_killed_inside_a_call(folder, stop):
    (folder / "k.ptx").write_text(ptx_text(k="again: nanosleep.u32 1000; bra again;"))
    command = [REWARP, "run", "--device=cpu", "--tier=interpret", "--trace", folder / "t"]
    app = compile_ptx_loader(folder / "app")
    log = folder / "t/calls.jsonl"
    with subprocess.Popen([*command, app, folder / "k.ptx"], start_new_session=True) as launcher:
        while launcher.poll() is None and not (log.exists() and "cuCtxSynchronize" in log.read_text()):
            time.sleep(0.02)
        # The launcher passes the first on. The second takes both at once.
        launcher.send_signal(stop) if stop == signal.SIGTERM else os.killpg(launcher.pid, stop)
    assert launcher.returncode == -stop
    assert (folder / "t/summary.txt").exists() == (stop == signal.SIGTERM)
    summary = json.loads(rewarp("trace", folder / "t", "--json").stdout)
    assert summary["unfinished"] == ["cuCtxSynchronize"]


def test_children_and_nested_launchers_share_one_trace_which_replaces_the_last(folder):
    traced(folder, VECTOR_ADD)
    traced(folder, "sh", "-c", 'cd / && "$1" && "$0" run "$1"', REWARP, VECTOR_ADD)
    assert calls_of(json.loads((folder / "summary.json").read_text()), "cuLaunchKernel") == 2


def test_a_folder_of_other_files_is_refused(folder):
    (folder / "summary.txt").write_text("mine")
    assert "holds other files" in traced(folder, "true").stderr
    assert "is not a trace" in rewarp("trace", folder).stderr
    assert (folder / "summary.txt").read_text() == "mine"


def test_native_tracing_forwards_to_the_installed_driver(folder):
    """Rewarp's own driver plays NVIDIA's. It traces too, so each call appears twice."""
    shutil.copy(BUILD / "lib/rewarp/libcuda.so.1", folder)
    (folder / "libnvidia-ptxjitcompiler.so.1").touch()
    command = [REWARP, "run", "--device", "native", "--trace", folder / "t", VECTOR_ADD]
    assert execute(*command, env={"LD_LIBRARY_PATH": folder}).stdout == "50000 sums, 0 wrong\n"
    assert calls_of(json.loads((folder / "t/summary.json").read_text()), "cuLaunchKernel") == 2
