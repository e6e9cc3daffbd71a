import struct

import pytest
from conftest import json_of, rewarp


def compare(script, *options, cwd=None):
    """In the script, `pick A B` prints A natively and B under Rewarp."""
    pick = 'pick() { if [ -z "$REWARP_DEVICE" ]; then printf "%b" "$1"; else printf "%b" "$2"; fi; }; '
    return rewarp("compare", "--device=native", "--device", "cpu", *options, "--", "sh", "-c", pick + script, cwd=cwd)


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        ("sum=1000.001,", "sum=1000.002,", True),
        ("1e-09", "-0.0", True),
        ("2", "2.000001", True),
        ("1.5", "1.6", False),
        ("count 10000000", "count 10000001", False),
        ("hash 1234567e1", "hash 1234568e1", False),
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
    sides = json_of(compare("pick n c >>log", "--json", cwd=folder), "compare")["sides"]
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
