#!/bin/sh
# The porter's tests that CTest has no time for: more build systems, more GPUs, and ROCm 7 with its MIOpen.
# Usage: longer.sh BUILD
set -eu

here=$(cd "$(dirname "$0")" && pwd)
deps=$here/../../../.deps
REWARP_TEST_BUILD=$(cd "$1" && pwd)
TEST_NVCC=$(command -v nvcc)
PATH=$deps/venv/bin:$PATH
export REWARP_TEST_BUILD TEST_NVCC PATH
check() { pytest -q -p no:cacheprovider "$@"; }

check "$here/test_build_systems.py"
REWARP_TEST_GPU=gfx942 check "$here/test_intrinsics.py"
for gpu in gfx942 gfx1200 gfx1030; do
  REWARP_TEST_GPU=$gpu check "$here/test_programs.py" -k matrix
done

# Debian's ROCm 7 keeps its parts in other places than AMD's, and its libraries need a newer C library than the linker has.
rocm=$(mktemp -d)
trap 'rm -rf "$rocm"' EXIT
mkdir -p "$rocm/llvm/bin"
ln -s "$deps/rocm/include" "$deps/rocm/lib" "$deps/rocm/usr/share" "$rocm"
cat >"$rocm/llvm/bin/clang++" <<SCRIPT
#!/bin/sh
exec clang++-22 "\$@" --rocm-device-lib-path="$deps/rocm/usr/lib/llvm-22/lib/clang/22/amdgcn/bitcode" \
  -Wl,--allow-shlib-undefined -Wno-unused-command-line-argument
SCRIPT
chmod +x "$rocm/llvm/bin/clang++"
# MIOpen compiles its kernels against the headers under ROCM_PATH.
export HIP_PATH="$rocm" ROCM_PATH="$rocm" REWARP_TEST_ROCM_7=1
check "$here/test_programs.py" "$here/test_intrinsics.py" "$here/test_network.py" \
  -k "not (project or make or file)"
