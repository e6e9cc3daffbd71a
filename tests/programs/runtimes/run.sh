#!/bin/sh
# run.sh REWARP NVCC: a JVM and a Go program each launch a million kernels on the CPU, and then one that faults.
set -eu
rewarp=$1 nvcc=$2 sources=$(dirname "$0")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

"$nvcc" -arch=compute_80 -shared -Xcompiler -fPIC "$sources/launches.cu" -o "$folder/liblaunches.so"
javac -d "$folder" "$sources/Launches.java"
CGO_LDFLAGS="-L$folder" go build -o "$folder/launches" "$sources/launches.go"

expect_all_launches() {
  output=$(LD_LIBRARY_PATH=$folder "$rewarp" run --device cpu --cache-dir "$folder/cache" --log quiet -- "$@")
  echo "$(basename "$1"): $output"
  [ "$output" = "1000000 launches, then error 700" ]
}

expect_all_launches java -cp "$folder" Launches
expect_all_launches "$folder/launches"
