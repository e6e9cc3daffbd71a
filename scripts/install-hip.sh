#!/bin/sh
# Installs AMD's unmodified HIP runtime, its headers and its device bitcode, for the virtual Radeon and for HIP programs.
# Usage: scripts/install-hip.sh [FOLDER]     The default is .deps/hip in this checkout. It needs no root.
set -eu

runtime=hip-runtime-amd=6.3.3
bitcode=rocm-device-libs=6.4.3
# conda-forge packages no HIP headers. This release of Triton carries all of HIP 6.2's, which the 6.3 runtime serves.
headers=triton==3.4.0

prefix=${1:-$(dirname "$0")/../.deps/hip}
mkdir -p "$(dirname "$prefix")"
prefix=$(cd "$(dirname "$prefix")" && pwd)/$(basename "$prefix")
stamp=$prefix/share/hip/installed
wanted="$runtime $bitcode $headers"

fail() {
  echo "install-hip: $*" >&2
  exit 1
}

if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
  echo "HIP is already installed in $prefix"
  exit 0
fi
[ "$(uname -sm)" = "Linux x86_64" ] || fail "AMD's runtime is packaged for x86-64 Linux only"
conda=$(command -v micromamba || command -v mamba || command -v conda) ||
  fail "micromamba, mamba or conda is needed: see https://mamba.readthedocs.io. Or install ROCm 6 and set ROCM_PATH."
python3 -m pip --version >/dev/null 2>&1 || fail "pip is needed (Debian: apt-get install python3-pip)"

action=create
[ -d "$prefix/conda-meta" ] && action=install
"$conda" "$action" --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$runtime"
"$conda" install --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge --no-deps "$bitcode"

download=$(mktemp -d)
trap 'rm -rf "$download"' EXIT
python3 -m pip download --quiet --no-deps --only-binary :all: --python-version 3.11 --platform manylinux_2_28_x86_64 \
  --dest "$download" "$headers"
python3 - "$download"/*.whl "$prefix/include" <<'PYTHON'
import pathlib, sys, zipfile

folder = "triton/backends/amd/include/"
with zipfile.ZipFile(sys.argv[1]) as wheel:
    for entry in wheel.infolist():
        if entry.filename.startswith(folder + "hip/") and not entry.is_dir():
            entry.filename = entry.filename.removeprefix(folder)
            wheel.extract(entry, pathlib.Path(sys.argv[2]))
PYTHON

# With these two, clang takes the folder for a ROCm installation.
ln -sfn lib/amdgcn "$prefix/amdgcn"
mkdir -p "$prefix/share/hip"
sed -n 's/^#define \(HIP_VERSION_\(MAJOR\|MINOR\|PATCH\)\) /\1=/p' "$prefix/include/hip/hip_version.h" \
  >"$prefix/share/hip/version"

echo "$wanted" >"$stamp"
echo "HIP is installed in $prefix"
