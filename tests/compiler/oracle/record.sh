#!/usr/bin/env bash
# Records the expected results on this machine's NVIDIA GPU: record.sh [ORACLE [FILE.cases...]]
set -euo pipefail
here=$(dirname "$0")
oracle=${1:-$here/../../../build/tests/bin/oracle}
files=("${@:2}")
((${#files[@]})) || files=("$here"/*.cases)
# A process for each file, so that a case that hangs costs only its own file.
printf '%s\0' "${files[@]}" | xargs -0 -n 1 -P 8 timeout 60 "$oracle" --record
