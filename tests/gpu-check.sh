#!/usr/bin/env bash
# Checks ringfuse on this machine's GPU and measures it beside PyTorch, in under 8 minutes after the build.
#
# Usage: tests/gpu-check.sh [--report FILE] [--rehearse FOLDER]
#   --report    where the report goes (gpu-report.txt)
#   --rehearse  go through the same steps without a GPU, on the emulated modules in FOLDER (build/emulated)
# PYTHON names an interpreter that has PyTorch (python3). tests/gpu-bundle.sh packs this for a machine without network.
# Exit status: 0 all passed, 1 a failure, 2 it could not start, 3 no failure but parts were not run.
set -uo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
python=${PYTHON:-python3}
report=gpu-report.txt
emulated=""
while (($# > 0)); do
  case "$1:${2:+value}" in
    --report:value) report=$2 ;;
    --rehearse:value) emulated=$(cd "$2" && pwd) || exit 2 ;;
    *) sed -n '4,7s/^# //p' "${BASH_SOURCE[0]}" >&2 && exit 2 ;;
  esac
  shift 2
done
: >>"$report" || exit 2

# Variables for our own programs alone: PyTorch keeps its own libraries.
variables=()
library_path=${LD_LIBRARY_PATH:-}
if [[ -f $here/bundle-environment.sh ]]; then
  bin=$here/bin
  # shellcheck source=tests/gpu/bundle-environment.sh
  source "$here/bundle-environment.sh"
else
  bin=$here/../build/bin
  "$here/run.sh" --show-only >/dev/null || exit
  [[ -x $bin/gpu_tests ]] || { echo "The GPU check needs a CUDA toolkit with cuBLAS, cuDNN and NCCL." >&2 && exit 2; }
fi

batches=(256 4096) steps=300 peer_device=cuda
if [[ -n $emulated ]]; then
  machine="EMULATED: a rehearsal, whose speeds mean nothing"
  variables+=(RINGFUSE_MODULE_PATH="$emulated" RINGFUSE_EMULATOR_GPUS=1)
  library_path=$emulated:$library_path
  gpus=1 batches=(64) steps=5 peer_device=cpu
else
  machine=$(nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv,noheader) ||
    { echo "nvidia-smi finds no GPU. To try this script without one, use --rehearse." >&2 && exit 2; }
  gpus=$(wc -l <<<"$machine")
  [[ -z ${CUDA_VISIBLE_DEVICES:-} ]] || gpus=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | wc -l)
fi
variables+=(LD_LIBRARY_PATH="$library_path" RINGFUSE_TEST_DEVICE=cuda RINGFUSE_TEST_GPUS="$gpus" NCCL_CHECK_POINTERS=1
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 "OMPI_MCA_btl=self,vader")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failures=0
left_out=0

say() { echo "$*" | tee -a "$scratch/summary"; }

# Runs one of our programs: ours SECONDS COMMAND...
ours() { timeout --kill-after=3 "$1" env "${variables[@]}" "${@:2}"; }

# stage NAME SECONDS COMMAND... The limits of all stages add up to 7.5 minutes.
stage() {
  local name=$1 start=$SECONDS verdict=passed
  ours "${@:2}" >"$scratch/log" 2>&1
  case $? in
    0) grep -Eq '^\[  PASSED  \] [1-9]' "$scratch/log" || verdict="FAILED (ran no test)" ;;
    124 | 137) verdict="FAILED (not done in $2 s)" ;;
    *) verdict=FAILED ;;
  esac
  [[ $verdict == passed ]] || ((++failures))
  say "$name: $verdict, $((SECONDS - start)) s"
  { echo && echo "== $name" && grep -Ev '^\[( RUN |-----)' "$scratch/log" | tail -n 150; } >>"$scratch/details"
}

check_with_sanitizer() {
  local sanitizer own_kernels='Ops.CrossEntropy*:Ops.Flatten*:Kernels.Column*:Kernels.The*'
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
    { say "compute-sanitizer: not run, since it is not installed" && ((++left_out)) && return; }
  local tool=(RINGFUSE_NO_GPU_CACHE=1 "$sanitizer" --error-exitcode 1 --report-api-errors no --tool)
  stage "compute-sanitizer memcheck" 60 "${tool[@]}" memcheck "$bin/core_tests" --gtest_filter='Ops.*fp16:Kernels.*'
  stage "compute-sanitizer racecheck" 40 "${tool[@]}" racecheck "$bin/core_tests" --gtest_filter="$own_kernels"
}

# Prints the samples per second, or nothing.
our_speed() {
  local out=$scratch/$1-$2
  ours 15 "${RINGFUSE_TEST_MPIRUN:-mpirun}" -np 1 --bind-to none "$bin/ringfuse" train --device cuda --model "$1" \
    --data synthetic --batch-size "$2" --steps "$steps" --lr 0.01 --progress none --out "$out" >>"$scratch/details" 2>&1 &&
    sed -n 's/.*"samples_per_s": \([0-9.]*\).*/\1/p' "$out/summary.json"
}

measure() {
  local model batch speed theirs
  { echo && echo "== throughput"; } >>"$scratch/details"
  timeout 50 "$python" "$here/peers/gpu_peer.py" "$peer_device" "$steps" "${batches[@]}" >"$scratch/peer" 2>>"$scratch/details" ||
    { say "PyTorch: not run, or not to its end; PYTHON names its interpreter" && ((++left_out)); }
  for model in mlp cnn; do
    for batch in "${batches[@]}"; do
      speed=$(our_speed "$model" "$batch") || { say "$model, batch $batch: FAILED" && ((++failures)) && continue; }
      theirs=$(awk -v model="$model" -v batch="$batch" '$1 == model && $2 == batch { print $3 }' "$scratch/peer")
      say "$model, batch $batch, fp16: $(awk -v ours="$speed" -v theirs="$theirs" 'BEGIN {
        printf "%.0f samples/s", ours
        if (theirs) printf "; PyTorch AMP %.0f; %.2fx", theirs, ours / theirs }')"
    done
  done
}

say "ringfuse GPU check, $(date -u '+%F %R UTC')"
say "$machine"
say "$(ours 10 "$bin/ringfuse" --version 2>&1)"
stage "conformance" 50 "$bin/core_tests" --gtest_filter='Ops.*:Kernels.*:Half.*'
check_with_sanitizer
((gpus > 1)) || say "(the ranks below share one GPU, and NCCL takes them for two hosts)"
stage "two NCCL ranks" 60 "$bin/gpu_tests" --gtest_filter='AgreesWithTheCpu.*_2_fp16_nccl'
stage "collectives" 50 "$bin/gpu_tests" --gtest_filter='GpuCollectives.*_2:GpuJob.BothBench*'
stage "training against the CPU" 60 "$bin/gpu_tests" --gtest_filter='AgreesWithTheCpu.*_1_*:AgreesWithTheCpu.*_2_fp16_mpi'
measure
say "$failures failed, $left_out not run, in $SECONDS s"

cat "$scratch/summary" "$scratch/details" >"$report"
echo "The report is in $report"
((failures == 0)) || exit 1
((left_out == 0)) || exit 3
