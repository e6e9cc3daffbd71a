"""One program under the build systems that take too long for CTest. `make test-port` runs this."""

import json
import shutil

import pytest
from test_programs import HERE, REWARP, execute, port, run
from test_proof import SUM, write_project

CMAKE = """cmake_minimum_required(VERSION 3.21)
project(app LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
if(CUDAToolkit_VERSION VERSION_LESS 11 OR NOT CUDAToolkit_FOUND)
  message(FATAL_ERROR "CUDA is too old")
endif()
add_executable(app main.cu)
target_compile_options(app PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math -Xptxas=-v>)
target_link_libraries(app CUDA::cudart)
"""
PRESET = {"name": "fast", "cacheVariables": {"CMAKE_CUDA_FLAGS": "-lineinfo -DOFFSET=4"}}
LAUNCHES = """#include <stdio.h>
__global__ void k() {}
int main() { k<<<1, 1>>>(); printf("%d", cudaDeviceSynchronize()); }
"""
MESON = """project('app', 'cuda', default_options: ['cuda_std=c++17'])
executable('app', 'main.cu', cuda_args: ['-arch=sm_80', '-DOFFSET=4'], dependencies: dependency('cuda'))
"""


@pytest.fixture
def project(tmp_path):
    ignored = shutil.ignore_patterns("Makefile", "*.def")
    return shutil.copytree(HERE / "projects/both", tmp_path / "project", ignore=ignored)


def test_cmake_with_presets_for_both_vendors(project, tmp_path):
    (project / "CMakeLists.txt").write_text(CMAKE)
    (project / "CMakePresets.json").write_text(json.dumps({"version": 3, "configurePresets": [PRESET]}))
    execute(REWARP, "port", project, "--in-place", "--dual")
    port(project, tmp_path / "out", "--dual", "--verify", "--build-arg=--preset=fast")
    assert run(tmp_path / "out/hip-build/gfx1100/app") == SUM


def test_every_program_is_verified_unless_a_command_is_given(tmp_path):
    source = write_project(tmp_path, {"a.cu": LAUNCHES}) / "a.cu"
    assert "Verified: ./a gives the same" in execute(REWARP, "port", source, "-o", tmp_path / "out", "--verify").stderr


def test_meson(project, tmp_path):
    (project / "meson.build").write_text(MESON)
    port(project, tmp_path / "out", "--verify")
    assert run(tmp_path / "out/hip-build/gfx1100/app") == SUM
