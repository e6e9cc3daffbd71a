import os
import shutil

import pytest
from conftest import PROGRAMS, windows_path

WITNESS, WITNESS32 = PROGRAMS / "witness.exe", PROGRAMS / "witness32.exe"


@pytest.mark.parametrize("witness, ours", [(WITNESS, "nvcuda.dll"), (WITNESS32, "x86/nvcuda.dll")])
def test_every_way_of_asking_gets_our_driver(wine, witness, ours):
    assert wine.run(witness, "load", "nvcuda.dll").stdout == "nothing\n"
    names = ["nvcuda.dll", "NVCUDA", r"C:\Windows\System32\nvcuda.dll", "C:/nowhere/nvcuda"]
    assert wine.rewarp("run", "--", witness, "load", *names).stdout.splitlines() == [wine.library(ours)] * len(names)
    assert wine.rewarp("run", "--", witness, "system", "nvcuda.dll").stdout.strip() == wine.library(ours)


def test_an_import_beside_the_program_is_replaced(wine, tmp_path):
    shutil.copy(wine.root / "lib/rewarp/probes/cublas.exe", tmp_path)
    (tmp_path / "cublas64_13.dll").write_text("stands for NVIDIA's")
    assert wine.rewarp("run", "--", tmp_path / "cublas.exe").stdout


def test_other_libraries_are_left_alone(wine, tmp_path):
    other = tmp_path / "cudart64_12.dll"
    shutil.copy(PROGRAMS / "hip/bin/amdhip64_6.dll", other)
    assert wine.rewarp("run", "--", WITNESS, "load", other).stdout.strip() == windows_path(other)


@pytest.mark.parametrize("parent", [WITNESS, WITNESS32])
@pytest.mark.parametrize("child, ours", [(WITNESS, "nvcuda.dll"), (WITNESS32, "x86/nvcuda.dll")])
def test_children_of_either_bitness(wine, parent, child, ours):
    line = f'"{windows_path(child)}" system nvcuda.dll'
    assert wine.rewarp("run", "--", parent, "start", line).stdout.strip() == wine.library(ours)


def test_the_command_line_arrives_as_it_was_written(wine):
    line = f'"{windows_path(WITNESS)}" line  a"b c"d "" 日本語 "x\\"y" -opt="z\\\\" --'
    launcher = f'"{windows_path(wine.root / "bin/rewarp.exe")}" run -- {line}'
    assert wine.run(WITNESS, "start", launcher).stdout.strip() == line


def test_rewarp_in_a_folder_that_the_code_page_cannot_spell(wine, tmp_path):
    root = shutil.copytree(
        wine.root, tmp_path / "日本語 𠮷", copy_function=os.link, ignore=shutil.ignore_patterns("cache")
    )
    assert "a compiled kernel gave the right result" in wine.run(root / "bin/rewarp.exe", "doctor").stdout
    assert wine.run(root / "bin/rewarp.exe", "run", "--", root / "lib/rewarp/probes/cusolver.exe").stdout


def test_exit_codes(wine):
    wine.rewarp("run", "--", WITNESS, "exit", "37", status=37)
    assert "no such program" in wine.rewarp("run", "--", "missing", status=127).stderr
    assert "Linux only" in wine.rewarp("run", "--device", "sim", "--", WITNESS, status=1).stderr
