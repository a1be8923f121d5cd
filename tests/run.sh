#!/usr/bin/env bash
# Installs what is missing, builds, runs the tests, and lists those that were skipped.
# Usage: tests/run.sh [test|asan|tsan] [PATH...] [CTEST ARGUMENTS]
# With paths it runs the tests of those files or folders: `tests/run.sh optim/adam.cpp`, `tests/run.sh asan -R Ring`.
set -euo pipefail

preset="test"
build=build
if [[ ${1:-} =~ ^(test|asan|tsan)$ ]]; then
  preset=$1
  [[ $preset == test ]] || build=build-$preset
  shift
fi
paths=()
while [[ $# -gt 0 && $1 != -* ]]; do
  paths+=("$(realpath -e -- "$1")")
  shift
done

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=launch/dependencies.sh
source launch/dependencies.sh

require_packages "${run_needs[@]}" "$data_need" libgtest-dev=include/gtest/gtest.h libgmock-dev=include/gmock/gmock.h \
  'libboost-context-dev=lib*/libboost_context.so' 'python3-numpy=lib/python3*/*-packages/numpy' \
  'python3-pil=lib/python3*/*-packages/PIL' 'python3-pytest=lib/python3*/*-packages/pytest' \
  'python3-h5py=lib/python3*/*-packages/h5py' 'python3-netcdf4=lib/python3*/*-packages/netCDF4' \
  libdlpack-dev=include/dlpack/dlpack.h gfortran=gfortran
# The test bed needs these, and root; without root its tests are skipped.
if ((EUID == 0)); then require_packages iproute2=tc nftables=nft slurmctld=slurmctld slurmd=slurmd slurm-client=sbatch munge=munged; fi
fetch_cudnn_frontend build

# With CI set, warnings are errors.
cmake --preset "$preset" --log-level=WARNING -DRINGFUSE_WERROR="${CI:-OFF}"
cmake --build --preset "$preset" --parallel "$(build_jobs)"

# Older sanitizer runtimes cannot start under the wide address randomisation of newer kernels.
fixed_addresses=()
if [[ $preset != test ]] && setarch -R true 2>/dev/null; then fixed_addresses=(setarch -R); fi

# Open MPI's search for PCI devices and GPUs takes a sixth of a short job's processor time, and no test needs it.
export HWLOC_COMPONENTS=-linuxio,-pci,-opencl,-gl

selection=()
if ((${#paths[@]} > 0)); then selection=(-R "$(python3 tests/select_tests.py "$build" "${paths[@]}")"); fi

RINGFUSE_TEST_SKIPS=$(mktemp -d)
export RINGFUSE_TEST_SKIPS
trap 'rm -rf "$RINGFUSE_TEST_SKIPS"' EXIT
status=0
"${fixed_addresses[@]}" ctest --preset "$preset" --parallel "$(build_jobs)" "${selection[@]}" "$@" || status=$?
python3 tests/report_skips.py "$build" "$RINGFUSE_TEST_SKIPS" ${CI:+--expected tests/expected-skips.txt} || status=$?
exit "$status"
