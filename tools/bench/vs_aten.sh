#!/usr/bin/env bash
# Times views, flatten and unflatten from C++, beside those of an installed PyTorch. Given a
# seed, it times drawn copies, arithmetic and products instead.
#
#   tools/bench/vs_aten.sh [PYTHON [SEED]]
#
# Each line has a name, our nanoseconds and PyTorch's. compare.sh reads them.
set -euo pipefail

# A wheel keeps the headers in the package, and conda in the environment.
folders=$("${1:-python}" -c 'import sys, torch; print(torch.__path__[0]); print(sys.base_prefix)')
{ read -r torch && read -r prefix; } <<<"$folders"

cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.."
scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
./bazelw exec clang++ -std=c++20 -O2 -DNDEBUG -shared -fPIC -fuse-ld=lld tools/bench/aten_workloads.cc \
  -isystem "$torch/include" -isystem "$prefix/include" \
  "$torch/lib/libtorch_cpu.so" "$torch/lib/libc10.so" -Wl,-rpath,"$torch/lib:$prefix/lib",--disable-new-dtags -o "$scratch/aten.so"
./bazelw run --noshow_progress //tools/bench:vs_aten -- "$scratch/aten.so" "${@:2}"
