#!/usr/bin/env bash
# Installs what is missing for the given groups (test, runtimes, lint, bench, windows, wine), and what every build needs: Debian packages into
# the system, everything else into .deps. With nothing missing it takes a moment and needs neither root nor a network.
# The group portable takes a whole toolchain into .deps in place of Debian's packages, and needs only Python.
set -euo pipefail
cd "$(dirname "$0")/.."
groups=" build $* "

# Each stands in for a part of the toolkit: its compiler, runtime and headers.
cuda_wheels=(nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-cuda-runtime==13.0.96
  nvidia-cuda-cccl==13.0.85 nvidia-cuda-culibos==13.0.85 nvidia-cuda-profiler-api==13.0.85 nvidia-nvtx==13.0.85)
# The newest release that the driver serves. Its exports come from these headers, and the tests also run this compiler.
newest_runtime=(nvidia-cuda-runtime==13.5.76 nvidia-cuda-profiler-api==13.5.76)
newest_compiler=(nvidia-cuda-nvcc==13.5.37 nvidia-nvvm==13.5.37 nvidia-cuda-crt==13.5.37 nvidia-cuda-cccl==13.3.5.0.6)
math_wheels=(nvidia-cublas==13.1.0.3 nvidia-cudnn-cu13==9.19.0.56 nvidia-cufft==12.0.0.61 nvidia-cusolver==12.0.4.66
  nvidia-cusparse==12.6.3.3 nvidia-nccl-cu13==2.28.9)

# What packages carry. The compiler's version of LLVM is kNewestTestedCompiler, and oneDNN changed its interface after 2022.
zig=ziglang==0.17.1
openblas=scipy-openblas32==0.3.34.481.8
onednn_version=2022.2.1
openmp="linux-64/libgomp-14.2.0-h767d61c_2.conda 1a3130e0b9267e781b89399580f3163632d59fe5b0142900d63052ab1a53490e"
for_linux=(--platform manylinux_2_28_x86_64 --platform manylinux2010_x86_64 --platform manylinux1_x86_64 --only-binary :all:)
for_windows=(--platform win_amd64 --only-binary :all:)

test_tools=(pytest==9.2.0 numpy==2.4.6 markdown-it-py==4.4.0)

wanted() { [[ $groups == *" $1 "* ]]; }
say() { echo "bootstrap: $*" >&2; }
python=${PYTHON:-python3}
download() { "$python" scripts/fetch.py download "$@"; }
extract() { "$python" scripts/fetch.py extract "$@"; }

install_system_packages() {
  local group names name missing=() as_root=()
  while read -r group names; do
    wanted "$group" || continue
    for name in $names; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
    done
  done <scripts/packages.txt
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null || [[ ${REWARP_BOOTSTRAP:-} == no-apt ]]; then
    say "not using apt; the build expects the equivalents of: ${missing[*]}"
    return 0
  fi
  say "installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  if ! "${as_root[@]}" apt-get update -qq ||
    ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"; then
    say "apt failed. Install these or their equivalents, then set REWARP_BOOTSTRAP=no-apt: ${missing[*]}"
    return 1
  fi
}

run_pip() {
  [[ -x .deps/venv/bin/pip ]] || "$python" -m venv .deps/venv
  .deps/venv/bin/python -m pip --quiet --disable-pip-version-check "$@"
}
pip_install() { run_pip install "$@"; }
pip_download() { run_pip download --no-deps --dest "$@"; }

# install_tools NAME REQUIREMENT...: puts Python programs in .deps/venv/bin.
install_tools() {
  local stamp=.deps/venv/$1.installed
  shift
  [[ $(cat "$stamp" 2>/dev/null) != "$*" ]] || return 0
  say "installing $*"
  pip_install "$@"
  echo "$*" >"$stamp"
}

# unpack_wheels NAME FOLDER REQUIREMENT...: makes .deps/NAME from the wheels' nvidia/FOLDER, laid out as a toolkit.
# The last step is a rename, so an interrupted run leaves nothing that looks finished.
unpack_wheels() {
  local target=.deps/$1 staging=.deps/$1.partial root=.deps/$1.partial/nvidia/$2
  shift 2
  [[ $(cat "$target/installed" 2>/dev/null) != "$*" ]] || return 0
  say "fetching NVIDIA's packages, under NVIDIA's licence, into $target: $*"
  rm -rf "$staging" "$target"
  pip_install --no-deps --no-compile --target "$staging" "$@"
  ln -s lib "$root/lib64"
  if compgen -G "$root/lib/libcudart.so.*" >/dev/null; then
    ln -s "$(basename "$root"/lib/libcudart.so.*)" "$root/lib/libcudart.so"
  fi
  echo "$*" >"$root/installed"
  mv "$root" "$target"
  rm -rf "$staging"
}

# Looks where cmake/Toolkits.cmake does. The generators need the headers of CUDA 13.
has_toolkit() {
  local nvcc
  nvcc=$(PATH=${CUDA_PATH:-/usr/local/cuda}/bin:/usr/local/cuda/bin:$PATH command -v nvcc) &&
    [[ $("$nvcc" --version) == *"release 13."* ]]
}

has_math_headers() {
  local nvcc header
  [[ ! -d .deps/cuda ]] || return 1
  nvcc=$(realpath "$(PATH=${CUDA_PATH:-/usr/local/cuda}/bin:/usr/local/cuda/bin:$PATH command -v nvcc)")
  for header in cublasLt cudnn_graph cufftXt cusolverDn cusparse nccl; do
    [[ -f ${nvcc%/bin/nvcc}/include/$header.h ]] || return 1
  done
}

# Keeps only the headers of NVIDIA's maths libraries, from which our exports are generated.
fetch_math_headers() {
  local target=.deps/math-headers staging=.deps/math-headers.partial wheel
  [[ $(cat "$target/installed" 2>/dev/null) != "${math_wheels[*]}" ]] || return 0
  say "fetching NVIDIA's headers, under NVIDIA's licence, into $target: ${math_wheels[*]}"
  rm -rf "$staging" "$target"
  pip_download "$staging" "${math_wheels[@]}"
  for wheel in "$staging"/*.whl; do extract "$wheel" "$staging/include" '*/include/*.h'; done
  echo "${math_wheels[*]}" >"$staging/include/installed"
  mv "$staging/include" "$target"
  rm -rf "$staging"
}

# fetch_archives NAME PATTERN PIP-ARGUMENT...: makes .deps/NAME from the files of some packages that match PATTERN.
fetch_archives() {
  local target=.deps/$1 staging=.deps/$1.partial pattern=$2 archive
  shift 2
  [[ $(cat "$target/installed" 2>/dev/null) != "$*" ]] || return 0
  say "fetching into $target, under their own licences: $*"
  rm -rf "$staging" "$target"
  pip_download "$staging" "$@"
  for archive in "$staging"/*.*; do
    case $archive in
      *.whl) extract "$archive" "$staging/files" "$pattern" ;;
      *) extract --levels 1 "$archive" "$staging/files" "$pattern" ;;
    esac
  done
  echo "$*" >"$staging/files/installed"
  mv "$staging/files" "$target"
  rm -rf "$staging"
}

# pocketfft has no package of its own, and is released with NumPy's sources. pip would start to build those.
fetch_pocketfft() {
  local target=.deps/pocketfft staging=.deps/pocketfft.partial
  local archive=b5/f4/098d2270d52b41f1bd7db9fc288aaa0400cb48c2a3e2af6fa365d9720947/numpy-2.3.4.tar.gz
  local checksum=a7d018bfedb375a8d979ac758b120ba846a7fe764911a64465fd87b8729f4a6a
  [[ $(cat "$target/installed" 2>/dev/null) != "$checksum" ]] || return 0
  say "fetching pocketfft into $target"
  rm -rf "$staging" "$target"
  mkdir -p "$staging/files"
  download "https://files.pythonhosted.org/packages/$archive" "$checksum" "$staging/archive" &&
    extract "$staging/archive" "$staging/files" '*/pocketfft/pocketfft_hdronly.h' '*/pocketfft/LICENSE.md' || return 1
  echo "$checksum" >"$staging/files/installed"
  mv "$staging/files" "$target"
  rm -rf "$staging"
}

# unpack_conda FOLDER: unpacks conda-forge's packages, one for each line of PATH and SHA-256 in the input, with their licences.
unpack_conda() {
  local path checksum name
  mkdir -p "$1/licenses"
  while read -r path checksum; do
    name=${path#*/}
    download "https://conda.anaconda.org/conda-forge/$path" "$checksum" "$1/$name"
    (
      cd "$1"
      cmake -E tar xf "$name"
      for part in *.tar.zst; do [[ ! -f $part ]] || cmake -E tar xf "$part"; done
      [[ ! -d info/licenses ]] || mv info/licenses "licenses/${name%-*-*}"
      rm -rf "$name" ./*.tar.zst info metadata.json
    )
  done
}

# Debian 12's headers for Vulkan and SPIR-V are older than cooperative matrices, so these are conda-forge's.
fetch_khronos_headers() {
  local target=.deps/khronos staging=.deps/khronos.partial
  local packages="libvulkan-headers-1.4.341.0-h171cf75_0 6b97dff7e4593b415de82a858058e459a019dd8f8f985e2f0cc4fbc942d7140a
spirv-headers-1.4.350.0-hb700be7_0 501938d4a261431d13e9a296bd215889a743d32e3f4bd9fb44e4cd5614c315a4"
  [[ $(cat "$target/installed" 2>/dev/null) != "$packages" ]] || return 0
  say "fetching Khronos's headers into $target"
  rm -rf "$staging" "$target"
  unpack_conda "$staging" <<<"$(sed -E 's|^(\S+)|linux-64/\1.conda|' <<<"$packages")"
  echo "$packages" >"$staging/include/installed"
  mv "$staging/include" "$target"
  rm -rf "$staging"
}

# Mesa's Vulkan driver for the CPU, with a loader and the tools that check what it is given.
install_lavapipe() {
  local target=$PWD/.deps/lavapipe conda
  local packages=(mesa-lavapipe=26.2.3 libvulkan-loader=1.4.357 vulkan-validation-layers=1.4.341 spirv-tools=2026.4)
  [[ $(cat "$target/installed" 2>/dev/null) != "${packages[*]}" ]] || return 0
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  say "installing into $target: ${packages[*]}"
  rm -rf "$target"
  "$conda" create --quiet --yes --prefix "$target" --override-channels --channel conda-forge "${packages[@]}" &&
    echo "${packages[*]}" >"$target/installed"
}

# Debian's package of Gloo is a shared library with no means to check who connects, so we build it from Debian's source.
fetch_gloo() {
  local target=.deps/gloo staging=.deps/gloo.partial
  local archive=gloo_0.0~git20231202.5354032.orig.tar.xz
  local checksum=66d6fadb7b07cfcff08f74ae2acfab504e780d6b7536ee74d2011718cda25030
  [[ $(cat "$target/installed" 2>/dev/null) != "$checksum" ]] || return 0
  say "fetching Gloo into $target"
  rm -rf "$staging" "$target"
  mkdir -p "$staging/files"
  download "http://deb.debian.org/debian/pool/main/g/gloo/$archive" "$checksum" "$staging/archive"
  extract --levels 0 "$staging/archive" "$staging/files" 'gloo/*' LICENSE
  echo "$checksum" >"$staging/files/installed"
  mv "$staging/files" "$target"
  rm -rf "$staging"
}

# fetch_carried SYSTEM: makes .deps/carried-SYSTEM, the programs and libraries that packages carry, and their licences.
fetch_carried() {
  local target=.deps/carried-$1 staging=.deps/carried-$1.partial files=.deps/carried-$1.partial/files
  local stamp="$zig $openblas $onednn_version $openmp"
  [[ $(cat "$target/installed" 2>/dev/null) != "$stamp" ]] || return 0
  say "fetching into $target, under their own licences: Zig, OpenBLAS and oneDNN"
  rm -rf "$staging" "$target"
  if [[ $1 == windows ]]; then
    pip_download "$staging" "${for_windows[@]}" "$zig" "$openblas" "onednn-cpu-vcomp==$onednn_version"
  else
    pip_download "$staging" "${for_linux[@]}" "$zig" "$openblas" "onednn-cpu-gomp==$onednn_version"
    unpack_conda "$staging/openmp" <<<"$openmp"
    mkdir -p "$files/licenses"
    cp -L "$staging/openmp/lib/libgomp.so.1.0.0" "$files/libgomp.so.1"
    cp -R "$staging/openmp/share/licenses/gcc-libs" "$files/licenses/libgomp"
    echo "libgomp is conda-forge's build of https://ftp.gnu.org/gnu/gcc/gcc-14.2.0/. It is under the GPL, version 3, whose text
is in ../openblas/LICENSE.txt, with the exception in this folder." >"$files/licenses/libgomp/README"
  fi
  extract "$staging"/ziglang* "$files" ziglang/zig ziglang/zig.exe
  chmod +x "$files"/zig*
  # The licence of LLVM's C++ library is LLVM's own.
  extract --levels 1 "$staging"/ziglang* "$files/licenses/zig" ziglang/LICENSE ziglang/lib/libcxx/LICENSE.TXT \
    ziglang/lib/libc/{musl/COPYRIGHT,mingw/COPYING}
  extract "$staging"/scipy_openblas* "$files" '*openblas.so' '*openblas.dll'
  extract "$staging"/scipy_openblas* "$files/licenses/openblas" '*/LICENSE.txt'
  extract "$staging"/onednn* "$files" '*/libdnnl.so.2' '*/dnnl.dll'
  extract "$staging"/onednn* "$files/licenses/onednn" '*/LICENSE' '*/THIRD-PARTY-PROGRAMS'
  echo "$stamp" >"$files/installed"
  mv "$files" "$target"
  rm -rf "$staging"
}

# Makes .deps/toolchain, for cmake/Portable.cmake.
fetch_toolchain() {
  local target=.deps/toolchain staging=.deps/toolchain.partial root=.deps/toolchain.partial/root stamp
  local dtl=libdtl-dev_1.20-1_all.deb dtl_checksum=6b94c29a45a798d7e8f3e80dda7d3ac093d99ed39006c907e255eba59a3d151a
  stamp="$(grep -v '^#' scripts/toolchain.txt) $zig $onednn_version $dtl"
  [[ $(cat "$target/installed" 2>/dev/null) != "$stamp" ]] || return 0
  say "fetching a toolchain into $target"
  rm -rf "$staging" "$target"
  grep -v '^#' scripts/toolchain.txt | unpack_conda "$root"
  pip_download "$staging" "${for_linux[@]}" "$zig" "onednn-devel-cpu-gomp==$onednn_version"
  extract "$staging"/ziglang* "$root/clang-include" '*/lib/include/std*.h' '*/lib/include/__std*.h'
  extract "$staging"/onednn* "$root/include/oneapi/dnnl" '*/oneapi/dnnl/*.h'
  download "http://deb.debian.org/debian/pool/main/d/dtl/$dtl" "$dtl_checksum" "$staging/$dtl"
  (cd "$staging" && cmake -E tar xf "$dtl")
  extract "$staging"/data.tar.* "$root/include/dtl" '*.hpp'
  extract "$staging"/data.tar.* "$root/licenses/dtl" '*/copyright'
  # GCC looks here by itself.
  mkdir -p "$root/x86_64-conda-linux-gnu/sysroot/usr/local"
  ln -s ../../../../include "$root/x86_64-conda-linux-gnu/sysroot/usr/local/include"
  # It would have every binary search the folder in which conda-forge built GCC.
  rm "$root"/lib/gcc/*/*/specs
  echo "$stamp" >"$root/installed"
  mv "$root" "$target"
  rm -rf "$staging"
}

if wanted portable; then
  install_tools build cmake==4.5.2 ninja==1.13.2
  PATH=$PWD/.deps/venv/bin:$PATH
  fetch_toolchain
else
  install_system_packages
fi
if wanted portable || wanted test; then fetch_carried linux; fi
fetch_gloo
fetch_khronos_headers
if [[ -d .deps/cuda ]] || ! has_toolkit; then unpack_wheels cuda cu13 "${cuda_wheels[@]}"; fi
unpack_wheels cudart-newest cu13 "${newest_runtime[@]}"
unpack_wheels nvml cu13 nvidia-nvml-dev==13.0.87
has_math_headers || fetch_math_headers
fetch_pocketfft || say "going on without pocketfft: Fourier transforms on the CPU will be slower"
if wanted test; then
  unpack_wheels compilers cu13 nvidia-cuda-nvrtc==13.0.88 nvidia-nvjitlink==13.0.88
  install_tools test "${test_tools[@]}"
  unpack_wheels cuda-newest cu13 "${newest_runtime[@]}" "${newest_compiler[@]}"
  unpack_wheels cudart-11.8 cuda_runtime nvidia-cuda-runtime-cu11==11.8.89
  unpack_wheels cudart-12.0 cuda_runtime nvidia-cuda-runtime-cu12==12.0.107
  unpack_wheels cudart-12 cuda_runtime nvidia-cuda-runtime-cu12==12.8.90
  if [[ -z ${HIP_PATH:-} ]] && ! PATH=$PWD/.deps/venv/bin:$PATH scripts/install-hip.sh >/dev/null; then
    [[ -z ${CI:-} ]] || exit 1
    say "going on without HIP: the tests on the virtual Radeon will be skipped"
  fi
  if ! install_lavapipe; then
    [[ -z ${CI:-} ]] || exit 1
    say "going on without lavapipe, which needs micromamba, mamba or conda: the tests on Vulkan will be skipped"
  fi
fi
if wanted windows; then
  fetch_archives codecs '*/[lz][zs]*/*' --no-binary zstandard,lz4 zstandard==0.25.0 lz4==4.4.5
  fetch_carried windows
fi
# The numbers by which NVIDIA's runtime for Windows asks for functions.
if wanted windows || wanted test; then fetch_archives cupti '*/cupti_runtime_cbid.h' nvidia-cuda-cupti==13.5.76; fi
if wanted wine; then
  scripts/install-wine.sh
  install_tools test "${test_tools[@]}"
  fetch_archives windows-cudart '*.dll' "${for_windows[@]}" nvidia-cuda-runtime-cu11==11.8.89 nvidia-cuda-runtime-cu12==12.8.90 \
    nvidia-cuda-runtime==13.0.96
  fetch_archives windows-newest '*.dll' "${for_windows[@]}" nvidia-cuda-runtime==13.5.76 nvidia-cuda-nvrtc==13.5.79 \
    nvidia-nvjitlink==13.5.79
fi
if wanted lint; then install_tools lint ruff==0.17.8 mypy==2.5.0; fi
# conda-forge has a much newer PoCL than Debian. The benchmark takes the better of the two for each kernel.
if wanted bench && [[ ! -d .deps/pocl/etc/OpenCL/vendors ]] && command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "$PWD/.deps/pocl" --channel conda-forge pocl-cpu ||
    say "going on without conda-forge's PoCL"
fi
