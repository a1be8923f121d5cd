#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
# Usage: tests/run.sh [test|asan|tsan] [CTEST ARGUMENTS], as in `tests/run.sh asan -R Ring`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=launch/dependencies.sh
source launch/dependencies.sh

preset="test"
if [[ $# -gt 0 && $1 != -* ]]; then
  preset=$1
  shift
fi

require_packages "${run_needs[@]}" "$data_need" libgtest-dev=include/gtest/gtest.h libgmock-dev=include/gmock/gmock.h \
  'libboost-context-dev=lib*/libboost_context.so' 'python3-numpy=lib/python3*/*-packages/numpy' \
  'python3-pil=lib/python3*/*-packages/PIL' 'python3-pytest=lib/python3*/*-packages/pytest' \
  libdlpack-dev=include/dlpack/dlpack.h
# The test bed needs these, and root; without root its tests are skipped.
if ((EUID == 0)); then require_packages iproute2=tc nftables=nft slurmctld=slurmctld slurmd=slurmd slurm-client=sbatch munge=munged; fi
fetch_cudnn_frontend build

# With CI set, warnings are errors.
cmake --preset "$preset" --log-level=WARNING -DRINGFUSE_WERROR="${CI:-OFF}"
cmake --build --preset "$preset" --parallel "$(build_jobs)"

# Older sanitizer runtimes cannot start under the wide address randomisation of newer kernels.
fixed_addresses=()
if [[ $preset != test ]] && setarch -R true 2>/dev/null; then fixed_addresses=(setarch -R); fi
"${fixed_addresses[@]}" ctest --preset "$preset" --parallel "$(build_jobs)" "$@"
