#!/bin/bash
# Records answers.txt on a machine with NVIDIA's driver, and prints the tests that fail there.
# Usage: record.sh DRIVER_TEST IMAGE_FOLDER OUTPUT
set -euo pipefail
program=$(realpath "$1")
IMAGE_FOLDER=$(realpath "$2")
output=$(realpath "$3")
parts=$(mktemp -d)
trap 'rm -r "$parts"' EXIT
export program parts IMAGE_FOLDER
cd "$(dirname "$0")"

# The program's own search path leads to Rewarp, and this one comes before it.
LD_LIBRARY_PATH=$(dirname "$(ldconfig -p | awk '/libcuda\.so\.1 .*x86-64/ { print $NF; exit }')")${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH

# One process for each test, because NVIDIA's driver does not recover from a failed kernel.
record() {
  RECORD_ANSWERS="$parts/$1.txt" timeout 40 "$program" --gtest_brief=1 --gtest_filter="$1" > "$parts/$1.log" 2>&1 ||
    { echo "$1 ended with status $?"; cat "$parts/$1.log"; }
}
export -f record
"$program" --gtest_list_tests | awk '/\.$/ { suite = $1 } /^  / && !/DISABLED|GetParam/ { print suite $1 }' |
  xargs -P "$(nproc)" -I {} bash -c 'record {}'
{
  echo "# Written by record.sh on $(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader | head -1)."
  cat "$parts"/*.txt
} > "$output"
