#!/bin/sh
# proofs.sh BUILD: a ROCm library is used only once it has got a small computation right, which is then remembered.
set -eu
build=$1
cache=$(mktemp -d)
trap 'rm -rf "$cache"' EXIT

# probe MODE NAME: runs a probe of `rewarp check`, which fails if its result is wrong.
probe() {
  ROCM_STAND_IN=$1 "$build/bin/rewarp" run --device sim:gfx1100 --cache-dir "$cache" -- "$build/lib/rewarp/probes/$2" 2>&1
}
proofs() { find "$cache" -name '*.proof' | wc -l; }

for name in cusolver cusparse; do
  output=$(probe idle $name)
  echo "$output" | grep 'not using .* on gfx1100: it refused a small test, or got it wrong'
done
test "$(proofs)" = 0
for name in cublas cudnn cufft cusolver cusparse; do probe compute $name; done
test "$(proofs)" = 5
# With the proof in the cache nothing is tested again, so only the probe itself notices.
output=$(probe idle cusolver) && exit 1
echo "$output" | grep 'wrong result'
