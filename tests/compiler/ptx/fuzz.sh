#!/usr/bin/env bash
# Fuzzes the PTX front end and the IR's passes under ASan and UBSan: fuzz.sh [SECONDS], after `make`.
# Inputs are limited to 4 KB and 10 seconds, and the process to 2 GB. The seeds are the oracle's cases.
set -euo pipefail
cd "$(dirname "$0")/../../.."
work=build/fuzz-ptx
mkdir -p $work/corpus
cmake -S . -B $work -G Ninja -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_C_COMPILER=clang-22 \
  -DREWARP_SANITIZE=address,undefined,fuzzer-no-link -DREWARP_WERROR=OFF >/dev/null
ninja -C $work ptx_fuzz

# One case to a file, so that each seed is small.
for cases in tests/compiler/oracle/*.cases; do
  sed '/^batch /d; 1i batch 1' "$cases" >"$work/$(basename "$cases")"
done
build/tests/bin/oracle --emit $work/corpus $work/*.cases
UBSAN_OPTIONS=halt_on_error=1 $work/tests/bin/ptx_fuzz $work/corpus -max_len=4096 -timeout=10 -rss_limit_mb=2048 \
  -artifact_prefix=$work/ -max_total_time="${1:-600}"
