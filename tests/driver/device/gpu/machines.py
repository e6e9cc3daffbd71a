"""What Rewarp does on each kind of machine around the virtual Radeon. Usage: machines.py BUILD"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
REWARP, PROGRAM = BUILD / "bin/rewarp", BUILD / "tests/programs/radeon"
DESKTOP = "gfx1036,gfx1100"  # An integrated GPU, which HIP lists first, beside a discrete one.


def execute(command, lacks="", **variables):
    environment = os.environ | {"REWARP_SIM_LACKS": lacks} | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)


def run(gpus, *arguments, selection="amd", **options):
    """`env` chooses the device after the launcher has set up the simulator."""
    command = [REWARP, "run", "--device", f"sim:{gpus}", "--", "env", f"REWARP_DEVICE={selection}", *arguments]
    return execute(command, **options)


class Machines(unittest.TestCase):
    def output_of(self, gpus, *arguments, **options):
        result = run(gpus, *arguments, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""), (gpus, arguments, options))
        return result.stdout

    def launches_of(self, gpus, case, **options):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "launches")
            self.output_of(gpus, PROGRAM, case, REWARP_SIM_STATS=str(path), **options)
            launches = [json.loads(line) for line in path.read_text().splitlines()]
        return [launch for launch in launches if not launch["kernel"].startswith("__amd_")]

    def test_atomics_and_addresses_are_right_with_the_oldest_compiler(self):
        for gpu in ("gfx1030", "gfx942"):
            for case in ("atomics_on_every_kind_of_memory", "generic_address_with_an_offset"):
                self.output_of(gpu, PROGRAM, case, REWARP_CLANG="clang-19")

    def test_rdna_4_refuses_clang_19(self):
        with tempfile.TemporaryDirectory() as cache:
            result = run("gfx1200", PROGRAM, "stack_of_any_size", REWARP_CLANG="clang-19", REWARP_CACHE_DIR=cache)
        self.assertIn("not a clang of version 20 or later, which this GPU needs", result.stderr)

    def test_rocms_compiler_is_preferred_to_an_older_one_on_the_path(self):
        with tempfile.TemporaryDirectory() as folder:
            newer = Path(folder, "rocm/lib/llvm/bin/clang")
            newer.parent.mkdir(parents=True)
            newer.symlink_to(shutil.which("clang-22"))
            Path(folder, "clang-19").symlink_to(shutil.which("clang-19"))
            variables = {"ROCM_PATH": f"{folder}/rocm", "REWARP_CACHE_DIR": f"{folder}/cache", "REWARP_LOG": "debug"}
            result = run("gfx1100", f"PATH={folder}", PROGRAM, "generic_address_with_an_offset", **variables)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn(f" with {newer}\n", result.stderr)

    def test_a_program_in_cxx_can_load_a_hip_that_needs_a_newer_runtime(self):
        command = [REWARP, "run", "--device", "amd", "--", PROGRAM, "--devices"]
        simulator = {"LD_PRELOAD": str(BUILD / "lib/rewarp/librewarp_sim.so"), "HSA_ENABLE_SDMA": "0"}
        self.assertIn("Virtual Radeon", execute(command, **simulator).stdout)

    def test_atomics_need_no_help_from_the_bus(self):
        for gpu, lacks in (("gfx1100", "pcie-atomics"), ("gfx1030", "pcie-atomics,hmm"), ("gfx1200", "pcie-atomics")):
            for case in ("atomics_on_every_kind_of_memory", "atomics_among_many_allocations"):
                self.output_of(gpu, PROGRAM, case, lacks=lacks)

    def test_kernels_print_without_atomics_on_the_bus(self):
        printed = self.output_of("gfx1100", BUILD / "tests/programs/language", "printf", lacks="pcie-atomics")
        self.assertEqual(len(printed.splitlines()), 2)

    def test_a_maximum_in_video_memory_is_one_instruction(self):
        direct = self.launches_of("gfx1100", "atomics_among_many_allocations")[0]
        self.assertEqual((direct["kernel"], direct["atomics"], direct["compare_and_swaps"]), ("raiseEach", 1, 0))

    def test_a_stack_is_small_unless_the_program_asks(self):
        usual, large = (launch["scratch"] for launch in self.launches_of("gfx942", "stack_of_any_size"))
        self.assertLess(usual, 5000)
        self.assertGreater(large, 100_000)

    def test_managed_memory_reaches_video_memory(self):
        def crossings(gpus, **options):
            # Each thread reads and writes one word of the array, and in one launch it also reads a pointer to it.
            return [
                launch["host_bytes"] // (32 * 8) for launch in self.launches_of(gpus, "managed_memory_moves", **options)
            ]

        self.assertEqual(crossings("gfx1100"), [0, 0, 1, 0])
        self.assertEqual(crossings(DESKTOP, selection="auto"), [0, 0, 1, 0])
        self.assertEqual(crossings("gfx1100", lacks="hmm"), [1, 1, 1, 1])

    def test_concurrent_access_is_promised_only_where_it_holds(self):
        for lacks, promised in (("", 1), ("hmm", 0), ("pcie-atomics", 0)):
            listed = self.output_of("gfx1100", PROGRAM, "--devices", lacks=lacks)
            self.assertEqual(listed, f"Virtual Radeon gfx1100: integrated 0, concurrent {promised}\n")

    def test_auto_takes_an_integrated_gpu_only_if_there_is_no_other(self):
        discrete = "Virtual Radeon gfx1100: integrated 0, concurrent 1\n"
        integrated = "Virtual Radeon gfx1036: integrated 1, concurrent 1\n"
        self.assertEqual(self.output_of(DESKTOP, PROGRAM, "--devices", selection="auto"), discrete)
        self.assertEqual(self.output_of(DESKTOP, PROGRAM, "--devices", selection="amd"), discrete + integrated)
        self.assertEqual(self.output_of("gfx1036", PROGRAM, "--devices", selection="auto"), integrated)

    def test_a_program_is_told_of_the_target_that_it_is_compiled_for(self):
        capacity = [BUILD / "tests/driver/device/gpu/launches", "capacity"]
        for gpu, start in (("gfx1100", "65536 bytes, 2048 threads; blocks: 8, 2, "), ("gfx942", "65024 bytes, 2048")):
            told = execute([REWARP, "run", "--device", "cpu", "--", *capacity], REWARP_COMPILE_FOR=gpu).stdout
            self.assertTrue(told.startswith(start), told)
            self.assertLess(int(told.split()[-1]), 8, "registers limit the last kernel")
            self.assertEqual(told, self.output_of(gpu, *capacity))

    def test_a_stack_fits_every_target_that_it_is_compiled_for(self):
        command = [REWARP, "run", "--device", "cpu", "--", PROGRAM, "stack_of_any_size"]
        result = execute(command, REWARP_COMPILE_FOR="gfx1100,gfx908")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_two_gpus_wait_for_each_other(self):
        self.output_of("gfx1100,gfx1100", PROGRAM, "two_gpus_wait_for_each_other")

    def test_the_probes_of_assumptions_pass(self):
        for probe in ("atomics", "code", "managed", "visibility", "waits"):
            self.assertIn("Virtual Radeon gfx1100", self.output_of(DESKTOP, BUILD / "lib/rewarp/probes" / probe))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
