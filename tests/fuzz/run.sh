#!/usr/bin/env bash
# Fuzzes the readers of data and weights. Usage: tests/fuzz/run.sh [SECONDS] [LIBFUZZER ARGUMENTS]
# What breaks one is left in tests/fuzz/findings, where the tests replay it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=launch/dependencies.sh
source launch/dependencies.sh

require_packages "${run_needs[@]}" clang-22=clang++-22 'libomp-22-dev=lib/llvm-22/lib/clang/*/include/omp.h' \
  'libclang-rt-22-dev=lib/llvm-22/lib/clang/*/lib/*/libclang_rt.fuzzer*.a' \
  'python3-numpy=lib/python3*/*-packages/numpy' 'python3-pil=lib/python3*/*-packages/PIL'
cmake --preset fuzz --log-level=WARNING
cmake --build --preset fuzz --parallel "$(build_jobs)"
/usr/bin/python3 -B tests/fuzz/seeds.py build-fuzz/corpus

TMPDIR=$(mktemp -d -p /dev/shm)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
build-fuzz/bin/fuzzer -max_total_time="${1:-600}" -max_len=8192 -timeout=10 -malloc_limit_mb=512 \
  -artifact_prefix=tests/fuzz/findings/ "${@:2}" build-fuzz/corpus
