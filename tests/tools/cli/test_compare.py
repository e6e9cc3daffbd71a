import struct
import subprocess

import pytest
from conftest import PROGRAMS, REWARP, VECTOR_ADD, json_of, rewarp


def compare(script, *options, **how):
    """In the script, `pick A B` prints A natively and B under Rewarp."""
    pick = 'pick() { if [ -z "$REWARP_DEVICE" ]; then printf "%b" "$1"; else printf "%b" "$2"; fi; }; '
    devices = ["--device=native", "--device", "cpu", "--outputs-only"]
    return rewarp("compare", *devices, *options, "--", "sh", "-c", pick + script, **how)


def problem_of(*words, devices=("cpu", "cpu")):
    options = [f"--device={device}" for device in devices]
    return json_of(rewarp("compare", "--json", "--runs=1", *options, "--", *words), "compare", 1)["problem"]


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        ("sum=1000.001,", "sum=1000.002,", True),
        ("1e-09", "-0.0", True),
        ("2", "2.000001", True),
        ("1.5", "1.6", False),
        ("count 10000000", "count 10000001", False),
        ("hash 1234567e1", "hash 1234568e1", False),
        ("got 10000000.", "got 10000001.", False),
        ("wait...10000000", "wait...10000001", False),
        ("id.10000000", "id.10000001", False),
        ("1.2.10000000", "1.2.10000001", False),
        ("1.10000000.3", "1.10000001.3", False),
        ("ab-10000000e-12", "ab-10000001e-12", False),
        ("[1. 1.e-09 .5]", "[0.9999999 0. .500001]", True),
        ("got 1.5.", "got 1.500001.", True),
        ("1.0", "nan", False),
        ("passed", "failed", False),
        ("a\\nb", "a", False),
        ("a\\ntook 3 ms\\n", "a\\ntook 90 ms\\n", True),
    ],
)
def test_text(first, second, equal):
    result = compare(f"pick '{first}' '{second}'", "--json", "--runs=1", "--ignore", " ms")
    assert json_of(result, "compare", 0 if equal else 1)["equal"] == equal


def test_one_warm_up_and_five_timed_runs(folder):
    sides = json_of(compare("pick n c >>log; echo done", "--json", cwd=folder), "compare")["sides"]
    assert (folder / "log").read_text() == "nc" * 6
    for side in sides:
        assert side["median_seconds"] == sorted(side["seconds"])[2]
        assert side["peak_bytes"] > 0


def test_binary_files(folder):
    (folder / "a").write_bytes(struct.pack("3f", 0, 1, 2))
    (folder / "b").write_bytes(struct.pack("3f", 0, 1, 2.001))

    def run(*options):
        return compare('cat $(pick a b) >"结果 1"', "--runs=1", "--file", "结果 1", *options, cwd=folder).stdout

    assert "结果 1 differs between native and cpu at byte 8" in run()
    assert "element 2" in run("--file-type", "f32")
    assert "are equal" in run("--file-type", "f32", "--tolerance", "1e-3")


@pytest.mark.parametrize(
    ("script", "options", "problem"),
    [
        ("true", [], "standard output is empty"),
        ("echo took 3 ms", ["--ignore", " ms"], "standard output has only ignored lines"),
        ("echo done; : >out", ["--file", "out"], "out is empty"),
        ("exit $(pick 0 3)", [], "on cpu, sh exited with status 3"),
        ("sleep 60", ["--timeout", "0.2"], "without finishing"),
        ("echo >$(pick out other)", ["--file", "out"], "on cpu, sh did not write out"),
        ("echo >>log; [ $(wc -l <log) = 5 ] && echo odd; true", [], "a later run on native"),
    ],
)
def test_failures(folder, script, options, problem):
    assert problem in json_of(compare(script, "--json", *options, cwd=folder), "compare", 1)["problem"]


def test_usage():
    assert rewarp("compare", "--device", "cpu", "--", "true").returncode == 2
    assert compare("true", "--runs", "few").returncode == 2


def test_a_program_whose_kernels_ran_is_equal():
    assert "are equal" in rewarp("compare", "--device=cpu", "--device=cpu", "--runs=1", VECTOR_ADD).stdout


def test_equal_outputs_count_only_if_the_kernels_ran():
    assert "on cpu, no kernel ran" in problem_of("echo", "done")
    assert "no PTX" in problem_of("sh", "-c", '"$0"; "$1" >/dev/null; true', VECTOR_ADD, PROGRAMS / "no_ptx")
    assert "--outputs-only" in problem_of("echo", "done", devices=["native", "native"])


def test_a_device_that_does_not_exist():
    assert "the device amd:99 cannot be used" in problem_of("echo", "done", devices=["cpu", "amd:99"])


@pytest.mark.parametrize("words", [["run"], ["compare", "--device=cpu"]])
def test_native_is_refused_inside_the_launcher(words):
    result = rewarp("run", "--", REWARP, *words, "--device=native", "--", "echo", "done")
    assert result.returncode == 1 and "inside 'rewarp run'" in result.stderr


def test_every_run_gets_the_whole_input():
    assert "'5 ' against '5 cpu'" in compare('read x; echo "$x $REWARP_DEVICE"', stdin="5\n").stdout
    assert "are equal" in compare("wc -c | grep -x 1000000", "--runs=2", stdin="x" * 1000000).stdout


def test_an_input_that_stays_open_holds_nothing_up():
    command = [REWARP, "compare", "--device=native", "--device=cpu", "--outputs-only", "--", "echo", "done"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert process.wait(timeout=300) == 0
