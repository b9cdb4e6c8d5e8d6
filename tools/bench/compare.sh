#!/usr/bin/env bash
# Installs the pinned peers and the wheel, and times Stridewise beside them and beside memcpy.
#
#   tools/bench/compare.sh [--avx2] [--only SUITE...] [--threads N...] [--rounds N] [--seed N]
#                          [--output FOLDER]
set -euo pipefail

# Each library reads its own variable, as it loads.
if [[ " $* " == *" --avx2 "* ]]; then
  export STRIDEWISE_MAX_SIMD=avx2 ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2
  export MKL_ENABLE_INSTRUCTIONS=AVX2 FBGEMM_ENABLE_INSTRUCTIONS=AVX2
fi

# PyTorch's idle threads would spin for 200 ms, on the cores that the next contender needs.
export KMP_BLOCKTIME=1

start=$PWD
cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.."
# shellcheck source=python/peers.sh
source python/peers.sh
install_peers
install_wheel

export PYTHONPATH=$PWD/tools/bench
cd -- "$start"
python -B -m compare "$@"
