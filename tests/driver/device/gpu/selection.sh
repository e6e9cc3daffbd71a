#!/bin/sh
# selection.sh REWARP EDGES: which of two virtual GPUs a program gets.
rewarp=$1 edges=$2 status=0
picture=$(mktemp)
trap 'rm -f "$picture"' EXIT

# expect TEXT [VARIABLE=VALUE...]
expect() {
  text=$1
  shift
  output=$("$rewarp" run --device sim:gfx1030,gfx1200 -- env "$@" "$edges" "$picture" 9 2>&1)
  case $output in
    *"$text"*) ;;
    *) echo "with $*, expected '$text' in: $output" && status=1 ;;
  esac
}

expect gfx1030 REWARP_DEVICE=auto
expect gfx1200 REWARP_DEVICE=amd:1
expect gfx1200 CUDA_VISIBLE_DEVICES=1
expect 'there is no device amd:2' REWARP_DEVICE=amd:2
expect 'running on the CPU: HIP finds no AMD GPU' REWARP_DEVICE=auto ROCR_VISIBLE_DEVICES=-1
exit $status
