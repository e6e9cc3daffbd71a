"""Packs a build for Linux as a .tar.gz, a wheel and a .deb, or one for Windows as a .zip and a wheel.

It is also the build backend that pip uses.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = re.findall(r"project\(Rewarp VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
NAME = f"rewarp-{VERSION}"
SUMMARY = "Runs CUDA programs on AMD GPUs or the CPU, and ports CUDA source to HIP"
METADATA = f"Metadata-Version: 2.1\nName: rewarp\nVersion: {VERSION}\nSummary: {SUMMARY}\nLicense: Apache-2.0\n"
CLANG_VERSIONS = [22, 21, 20, 19]
COMPLETIONS = {
    "bash": "share/bash-completion/completions/rewarp",
    "fish": "share/fish/vendor_completions.d/rewarp.fish",
}
CARRIED = "lib/rewarp/carried"
# The carried libraries need it.
OLDEST_GLIBC_MINOR = 28


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def build_portable() -> Path:
    """Builds for glibc 2.28, with a toolchain that it fetches into .deps."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit(
            "Rewarp is built on x86-64 Linux only. On Windows, install the wheel that 'make windows' writes there."
        )
    build, tools = ROOT / "build-portable", ROOT / ".deps/venv/bin"
    # While pip builds, PYTHONPATH hides every environment's packages.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"PYTHON": sys.executable, "PATH": f"{tools}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}
    # Flags that are meant for the system's compiler.
    variables |= dict.fromkeys(["CFLAGS", "CXXFLAGS", "LDFLAGS"], "")
    options = ["--toolchain=cmake/Portable.cmake", "-DREWARP_TESTS=OFF", "-DREWARP_WERROR=OFF"]
    for command in (
        ["bash", "scripts/bootstrap.sh", "portable"],
        ["cmake", "-S", ".", "-B", str(build), "-G", "Ninja", *options],
        ["cmake", "--build", str(build)],
    ):
        subprocess.run(command, cwd=ROOT, env=variables, check=True)
    return build


@dataclass
class Tree:
    """An installation, which `install` makes, and how to pack it."""

    root: Path
    out: Path
    compression: int = 6

    @property
    def is_for_windows(self) -> bool:
        return (self.root / "bin/rewarp.exe").exists()

    def install(self, build: Path) -> None:
        cmake = re.findall(r"CMAKE_COMMAND:INTERNAL=(.*)", (build / "CMakeCache.txt").read_text())[0]
        output_of(cmake, "--install", build, "--prefix", self.root)
        carried = ROOT / ".deps" / ("carried-windows" if self.is_for_windows else "carried-linux")
        shutil.copytree(carried, self.root / CARRIED, ignore=shutil.ignore_patterns("installed"))
        for shell, path in {} if self.is_for_windows else COMPLETIONS.items():
            write(self.root / path, output_of(self.root / "bin/rewarp", "completion", shell))

    def files(self) -> dict[str, Path]:
        """For archives that hold no links. The launcher resolves libraries' names that lack a version."""
        paths = [path for path in sorted(self.root.rglob("*")) if not (path.is_symlink() and path.suffix == ".so")]
        return {path.relative_to(self.root).as_posix(): path for path in paths if path.is_file()}

    def glibc_minor(self) -> int:
        """Of the newest glibc whose symbols our binaries ask for."""
        ours = [path for name, path in self.files().items() if not name.startswith((CARRIED, "share"))]
        minors = [int(minor) for path in ours for minor in re.findall(rb"\0GLIBC_2\.(\d+)", path.read_bytes())]
        return max(OLDEST_GLIBC_MINOR, *minors)


def make_tarball(tree: Tree) -> Path:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    path = tree.out / f"{NAME}-linux-x86_64.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=tree.compression) as archive:
        archive.add(tree.root, NAME, filter=anonymous)
    return path


def make_zip(tree: Tree) -> Path:
    path = tree.out / f"{NAME}-windows.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=tree.compression) as archive:
        for name, file in tree.files().items():
            archive.write(file, f"{path.stem}/{name}")
    return path


def make_deb(tree: Tree) -> Path:
    """It depends on Debian's packages for what the others carry."""
    compilers = [" | ".join(f"{tool}-{version}" for version in CLANG_VERSIONS) for tool in ("clang", "lld")]
    fields = {
        "Package": "rewarp",
        "Version": VERSION,
        "Architecture": "amd64",
        "Maintainer": "The Rewarp developers",
        "Section": "devel",
        "Priority": "optional",
        "Depends": ", ".join([f"libc6 (>= 2.{tree.glibc_minor()})", "libstdc++6", *compilers]),
        "Recommends": "libarchive13, libopenblas0, libdnnl2",
        "Description": SUMMARY,
    }
    path = tree.out / f"rewarp_{VERSION}_amd64.deb"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        shutil.copytree(tree.root, root / "usr", symlinks=True, ignore=shutil.ignore_patterns("carried"))
        write(root / "DEBIAN/control", "".join(f"{name}: {value}\n" for name, value in fields.items()))
        (root / "DEBIAN").chmod(0o755)
        output_of("dpkg-deb", "--root-owner-group", "-Zgzip", f"-z{tree.compression}", "--build", root, path)
    return path


def make_wheel(tree: Tree) -> Path:
    """On Linux the tree goes into the environment's prefix, so that bin/rewarp is on PATH. Windows has no such folder,
    so there it goes into the Python package, and a script starts it."""
    tag = "py3-none-win_amd64" if tree.is_for_windows else f"py3-none-manylinux_2_{tree.glibc_minor()}_x86_64"
    place = "rewarp" if tree.is_for_windows else f"{NAME}.data/data"
    files = {f"{place}/{name}": file for name, file in tree.files().items()}
    files |= {f"rewarp/{file.name}": file for file in sorted((ROOT / "python/rewarp").glob("*.py"))}
    members = {name: (file.read_bytes(), file.stat().st_mode) for name, file in files.items()}
    texts = {
        "METADATA": METADATA,
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: rewarp\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    if tree.is_for_windows:
        texts["entry_points.txt"] = "[console_scripts]\nrewarp = rewarp.__main__:main\n"
    members |= {f"{NAME}.dist-info/{file}": (text.encode(), 0o100644) for file, text in texts.items()}
    record = f"{NAME}.dist-info/RECORD,,\n"
    path = tree.out / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for member, (content, mode) in members.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = mode << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED, tree.compression)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            record += f"{member},sha256={digest},{len(content)}\n"
        wheel.writestr(f"{NAME}.dist-info/RECORD", record)
    return path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """The hook of PEP 517."""
    with tempfile.TemporaryDirectory() as folder:
        tree = Tree(Path(folder, "tree"), Path(wheel_directory))
        tree.install(build_portable())
        return make_wheel(tree).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The hook of PEP 517."""
    path = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    information = f"--add-virtual-file={NAME}/PKG-INFO:{METADATA}"
    output_of("git", "-C", ROOT, "archive", f"--prefix={NAME}/", information, "--output", path, "HEAD")
    return path.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, help="a finished build; by default, it makes one for glibc 2.28")
    parser.add_argument("--output", type=Path, help="default: packages in the build folder")
    parser.add_argument("--compression", type=int, choices=range(10), default=6)
    options = parser.parse_args()
    build = options.build or build_portable()
    out = options.output or build / "packages"
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        tree = Tree(Path(folder, "tree"), out, options.compression)
        tree.install(build)
        for_linux = [make_tarball, make_wheel, *([make_deb] if shutil.which("dpkg-deb") else [])]
        packages = [make(tree) for make in ([make_zip, make_wheel] if tree.is_for_windows else for_linux)]
    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in packages)
    write(out / "SHA256SUMS", sums)
    print(f"In {out}:\n{sums}", end="")


if __name__ == "__main__":
    main()
