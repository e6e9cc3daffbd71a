import json
import shutil
import time

import pytest
from conftest import ROOT, compile_c, compile_ptx_loader, execute, json_of, rewarp

PCI = {"sys/bus/pci/devices/0000:03:00.0/vendor": "0x1002\n", "sys/bus/pci/devices/0000:03:00.0/class": "0x030000\n"}
KFD = {
    "sys/class/kfd/kfd/topology/nodes/0/properties": "cpu_cores_count 8\ngfx_target_version 0\n",
    "sys/class/kfd/kfd/topology/nodes/1/properties": "gfx_target_version 90010\ndrm_render_minor 128\n",
}
NODES = {"dev/kfd": "", "dev/dri/renderD128": ""}


def doctor(*options, status, **keywords):
    return json_of(rewarp("doctor", "--json", *options, **keywords), "doctor", status)


def test_a_healthy_processor():
    report = doctor("--device", "cpu", "--strict", status=0)
    assert report["last_passed"] == "computation"
    assert [(device["confidence"], device["used"]) for device in report["devices"]] == [("tested", True)]


@pytest.mark.parametrize(
    ("files", "layer", "fix"),
    [
        ({}, "amd-driver", "--device cpu"),
        (PCI, "amd-driver", "modprobe amdgpu"),
        (PCI | KFD, "permissions", "--device /dev/kfd"),
        (PCI | KFD | NODES, "hip", "Install ROCm"),
    ],
)
def test_it_stops_at_the_first_broken_layer(folder, files, layer, fix):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    report = doctor("--device", "amd", "--sysroot", folder, "--hip-root", folder, status=1)
    last = report["layers"][-1]
    assert (last["name"], last["state"], fix in last["fix"]) == (layer, "broken", True)
    detected = [(device["architecture"], device["confidence"]) for device in report["devices"]]
    assert detected == ([("gfx90a", "detected")] if len(files) > 2 else [])


@pytest.mark.parametrize(
    ("release", "command"),
    [
        ('NAME="Linux Mint"\nVERSION_ID="22"\nID=linuxmint\nID_LIKE=ubuntu', "sudo apt install clang-19 lld-19"),
        ('ID="almalinux"\r\nID_LIKE="rhel centos fedora"\r\n', "sudo dnf install clang lld"),
        ("ID=arch\n", "sudo pacman -S clang lld"),
        ("ID=nixos\n", "version 19 or later."),
    ],
)
def test_the_fix_is_a_command_for_this_system(folder, release, command):
    (folder / "etc").mkdir()
    (folder / "etc/os-release").write_text(release)
    report = doctor("--device=cpu", "--sysroot", folder, env={"PATH": "/nowhere"}, status=1)
    assert report["layers"][-1]["fix"].endswith(command)


@pytest.mark.parametrize("kind", ["pip", "tarball"])
def test_rocm_is_found_with_its_compiler_and_libraries(folder, kind):
    packages = folder / "lib/python3.12/site-packages"
    core = packages / "_rocm_sdk_core" if kind == "pip" else folder / "therock"
    maths = packages / "_rocm_sdk_libraries_gfx110X_all" if kind == "pip" else core
    for path in (core / "lib/llvm/bin", core / "bin", maths / "lib"):
        path.mkdir(parents=True, exist_ok=True)
    functions = ("hipGetDevicePropertiesR0600", "hipGetDeviceCount", "hipRuntimeGetVersion")
    compile_c(
        core / "lib/libamdhip64.so.7", "".join(f"int {name}() {{ return 100; }}" for name in functions), "-shared"
    )
    (maths / "lib/librocblas.so.5").touch()
    (core / "lib/llvm/bin/clang").symlink_to(shutil.which("clang-22"))
    (core / "bin/hipconfig").touch(0o755)
    variables = {"PATH": "/nowhere", "VIRTUAL_ENV": folder} if kind == "pip" else {"PATH": core / "bin"}
    details = {each["name"]: each["detail"] for each in doctor("--sysroot", folder, env=variables, status=0)["layers"]}
    assert details["compiler"].startswith(f"{core}/lib/llvm/bin/clang") and str(core) in details["hip"]
    assert "rocblas detected" in details["rocm-libraries"]


def test_hip_reports_its_own_version_and_may_crash(folder):
    source = """void hipGetDevicePropertiesR0600(void) {}
        int hipGetDeviceCount(int* count) { return %s; }
        int hipRuntimeGetVersion(int* version) { *version = 60443482; return 0; }"""

    def layers(body, *options, status):
        compile_c(folder / "lib/libamdhip64.so.7", source % body, "-shared")
        report = doctor("--sysroot", folder, "--hip-root", folder, *options, status=status)
        return {layer["name"]: layer for layer in report["layers"]}

    (folder / "lib").mkdir()
    (folder / "lib/librocblas.so.4").touch()
    found = layers("100", status=0)
    assert found["hip"]["detail"].startswith("HIP 6.4 in")
    assert "rocblas detected" in found["rocm-libraries"]["detail"]
    assert found["device"]["state"] == "warning"
    assert layers("100", "--strict", status=1)["device"]["state"] == "broken"
    assert "signal 11" in layers("*(volatile int*)0", status=1)["hip"]["detail"]


@pytest.mark.parametrize("clang", ["/no/such/clang", "/bin/false"])
def test_a_compiler_that_does_not_work(folder, clang):
    report = doctor("--device=cpu", env={"REWARP_CLANG": clang}, status=1)
    assert (report["last_passed"], report["layers"][-1]["name"]) == ("installation", "compiler")
    assert rewarp("check", "--device=cpu", "--cache-dir", folder, env={"REWARP_CLANG": clang}).returncode == 1


def test_check_names_each_provider():
    probes = json_of(rewarp("check", "--device=cpu", "--json"), "check")["probes"]
    assert probes[0]["name"] == "driver"
    assert all(probe["passed"] and probe["provider"] for probe in probes)
    providers = {probe["name"]: probe["provider"] for probe in probes}
    assert "libopenblas" in providers["cublas"]
    assert "libopenblas" in providers["cusolver"]
    assert providers["cufft"].endswith(": pocketfft" if (ROOT / ".deps/pocketfft").exists() else ": Rewarp's kernels")


def test_check_shows_a_change_of_provider():
    result = rewarp("check", "--device=cpu", "--json", env={"REWARP_MATH": "portable", "REWARP_LOG": "quiet"})
    providers = {probe["name"]: probe["provider"] for probe in json_of(result, "check")["probes"]}
    assert providers["cublas"] == providers["cudnn"] == f"{providers['driver']}: Rewarp's kernels"


def test_a_probe_that_misbehaves_fails_whatever_it_printed(installation):
    probes = installation / "lib/rewarp/probes"
    for probe in probes.iterdir():
        probe.unlink()
    scripts = {"hang": "sleep 600 & echo $! >hung; wait", "crash": "kill -SEGV $$", "exit": "exit 3", "a-full": ""}
    for name, script in scripts.items():
        (probes / name).write_text(f"#!/bin/sh\necho passed\n{script}\n")
        (probes / name).chmod(0o755)
    result = execute(installation / "bin/rewarp", "check", "--json", "--timeout=1", cwd=installation)
    problems = {probe["name"]: probe["problem"] for probe in json_of(result, "check", 1)["probes"]}
    assert list(problems) == ["driver", "crash", "exit", "hang"]
    for name, words in {"driver": "cannot run", "crash": "signal 11", "exit": "status 3", "hang": "stopped"}.items():
        assert words in problems[name]
    time.sleep(0.2)
    assert execute("cat", f"/proc/{(installation / 'hung').read_text().strip()}/cmdline").stdout == ""

    (probes / "hang").unlink()
    full = json_of(execute(installation / "bin/rewarp", "check", "--json", "--full"), "check", 1)["probes"]
    assert [probe["name"] for probe in full if probe["passed"]] == ["a-full"]


def test_planted_secrets_stay_out_of_the_report(folder):
    home = folder / "people/marguerite"
    home.mkdir(parents=True)
    secrets = ["ghp_" + "a1B2" * 9, "hunter2hunter2", "sesame", "colleague", "private-project", "marguerite", "people"]
    variables = {"HOME": home, "USER": "marguerite", "MY_API_TOKEN": secrets[1], "REWARP_DEVICE": "cpu"}
    variables["REWARP_BUNDLE"] = f"/home/colleague/{secrets[0]}/{secrets[1]}?password=sesame"
    app = compile_ptx_loader(home / "app")
    rewarp("run", "--trace", home / "t", app, "private-project.ptx", env=variables)
    assert "private-project" in (home / "t/summary.txt").read_text()

    variables["REWARP_CACHE_DIR"] = home / "cache"
    assert rewarp("report", home / "t", env=variables, cwd=folder).returncode == 0
    report = json_of(rewarp("report", home / "t", "--json", env=variables), "report")
    assert report["last_passed"] == "computation" and "cuModuleLoad gave" in report["first_error"]
    for text in [(folder / "rewarp-report.md").read_text(), json.dumps(report, ensure_ascii=False)]:
        assert "<home>/cache" in text and "<argument>" in text
        assert [secret for secret in secrets if secret in text] == []


def test_a_secret_stays_out_of_the_report_when_its_variable_is_gone(folder):
    app = compile_ptx_loader(folder / "app")
    script = 'export MY_TOKEN=hunter2; MY_TOKEN=$MY_TOKEN$MY_TOKEN; exec "$0" "$MY_TOKEN.ptx"'
    rewarp("run", "--device=cpu", "--trace", folder / "t", "sh", "-c", script, app)
    report = rewarp("report", folder / "t", "--json", "--device=amd:99").stdout
    assert "<secret>.ptx" in report and "hunter2" not in report
