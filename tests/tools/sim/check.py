"""Runs native.hip on one virtual Radeon: its own checks, then each scene. Usage: check.py REWARP GPU PROGRAM"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

REWARP, GPU, PROGRAM = sys.argv[1:4]

STOPS = {
    "vector-wait": r"v\d+ is used before the wait count.*\n  at `v_bfrev_b32.*readSecondLoadEarly\+0x",
    "scalar-wait": r"s20 is used before the wait count",
    "lds-wait": r"v1 is used before the wait count",
    "lds": r"4 bytes at 0xfa0 of LDS, which has 32 bytes",
    "scratch": r"4 bytes at 0xfa. of scratch",
    "global": r"4 bytes at 0x\w+, which are not mapped",
    "misaligned": r"misaligned atomic",
    "instruction": r"unknown instruction v_cubeid_f32",
    "modifier": r"unknown modifier clamp of v_sad_u8",
    "encoding": rf"0xffffffff is no instruction of {GPU}",
    "register": r"beyond the kernel's \d+ vector registers",
    "trap": r"the kernel trapped",
    "host-maximum": r"an atomic on host memory would be lost: PCIe carries only add",
    "flat-offset": r"a flat access reaches LDS only by its offset",
}
if GPU == "gfx1200":
    STOPS["scalar-hazard"] = r"s20 is read without s_wait_alu"


def run(*arguments, gpus=GPU, **variables):
    command = [REWARP, "run", "--device", f"sim:{gpus}", "--", PROGRAM, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300, check=False)


class VirtualRadeon(unittest.TestCase):
    def output_of(self, *arguments, **options):
        result = run(*arguments, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)
        return result.stdout

    def test_results_are_the_hosts(self):
        self.assertEqual(self.output_of(), "")

    def test_faults_stop_with_their_cause(self):
        for scene, message in STOPS.items():
            with self.subTest(scene):
                result = run(scene)
                self.assertEqual(result.returncode, -signal.SIGABRT, result.stderr)
                self.assertRegex(result.stderr, "^rewarp: the virtual Radeon stopped: .*" + message)

    def test_a_bus_without_atomics_drops_them_all(self):
        self.output_of("host-sum")
        self.assertIn("this machine's PCIe carries no atomics", run("host-sum", REWARP_SIM_LACKS="pcie-atomics").stderr)

    def test_reads_that_a_cache_could_serve_are_reported(self):
        self.output_of("acquired")
        self.assertRegex(run("stale").stderr, r"reports: a load may get an old value.*\n  at .*rereadOtherBlocksWord")
        self.assertIn("reports: a load may never see what a copy wrote", run("copied").stderr)

    def test_kernels_print(self):
        self.assertEqual(self.output_of("print"), "thread 0 has 1000 and text\nthread 1 has 1000 and text\n")

    def test_several_gpus(self):
        output = self.output_of("gpus", gpus=f"{GPU},{GPU}")
        self.assertEqual(output, f"Virtual Radeon {GPU} 7\nVirtual Radeon {GPU} 8\n")

    def test_unknown_gpu_is_refused(self):
        result = run(gpus="gfx803")
        self.assertNotEqual(result.returncode, 0)
        self.assertTrue(re.search("gfx803.*gfx1030", result.stderr), result.stderr)

    def test_instructions_are_counted(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "launches")
            self.output_of("count", REWARP_SIM_STATS=str(path))
            launches = [json.loads(line) for line in path.read_text().splitlines()]
        short, long = (launch for launch in launches if launch["kernel"] == "countDown")
        more = {field: long[field] - short[field] for field in ("instructions", "scalar", "vector", "memory")}
        self.assertEqual(long["waves"], 3)
        self.assertEqual(more, {"instructions": 1200, "scalar": 900, "vector": 300, "memory": 0})


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[4:])
