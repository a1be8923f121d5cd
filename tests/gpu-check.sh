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

# The model, the batch, the steps and any further flags. The large models fit in 16 GB.
small_runs=("mlp 256 300" "mlp 4096 300" "cnn 256 300" "cnn 4096 300")
large_runs=("resnet50 128 30" "gpt2 4 30")
peer_runs=("${small_runs[@]}" "${large_runs[@]}") peer_device=cuda
if [[ -n $emulated ]]; then
  machine="EMULATED: a rehearsal, whose speeds mean nothing"
  variables+=(RINGFUSE_MODULE_PATH="$emulated" RINGFUSE_EMULATOR_GPUS=1)
  library_path=$emulated:$library_path
  small_runs=("mlp 64 5" "cnn 64 5")
  large_runs=("resnet50 1 5 --width 1" "gpt2 1 5 --depth 1 --width 8 --seq-len 8 --vocabulary 64")
  gpus=1 peer_runs=("${small_runs[@]}") peer_device=cpu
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
  local sanitizer own_kernels='Ops.CrossEntropy*:Ops.Flatten*:Ops.*Norm*fp16:Ops.Embedding*fp16:Ops.*WithDropout*fp16:Kernels.Ranges*:Kernels.Column*:Kernels.The*'
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
    { say "compute-sanitizer: not run, since it is not installed" && ((++left_out)) && return; }
  local tool=(RINGFUSE_NO_GPU_CACHE=1 "$sanitizer" --error-exitcode 1 --report-api-errors no --tool)
  stage "compute-sanitizer memcheck" 55 "${tool[@]}" memcheck "$bin/core_tests" --gtest_filter='Ops.*fp16:Kernels.*'
  stage "compute-sanitizer racecheck" 35 "${tool[@]}" racecheck "$bin/core_tests" --gtest_filter="$own_kernels"
}

# compare SECONDS MODEL BATCH STEPS [FLAGS...]
compare() {
  local out=$scratch/$2-$3
  if ! ours "$1" "${RINGFUSE_TEST_MPIRUN:-mpirun}" -np 1 --bind-to none "$bin/ringfuse" train --device cuda --model "$2" \
    --data synthetic --batch-size "$3" --steps "$4" --lr 0.001 --progress none --out "$out" "${@:5}" >>"$scratch/details" 2>&1; then
    say "$2, batch $3: FAILED" && ((++failures)) && return
  fi
  say "$2, batch $3, fp16: $(awk -v model="$2" -v batch="$3" '
    $1 == "\"samples_per_s\":" { ours = $2 + 0 }
    $1 == "\"utilisation\":" { utilisation = $2 + 0 }
    $1 == model && $2 == batch { theirs = $3 }
    END {
      printf "%.0f samples/s", ours
      if (utilisation) printf " (%.0f%% of peak)", 100 * utilisation
      if (theirs) printf "; PyTorch AMP %.0f; %.2fx", theirs, ours / theirs
    }' "$out/summary.json" "$scratch/peer")"
}

measure() {
  local run words
  { echo && echo "== throughput"; } >>"$scratch/details"
  timeout 80 "$python" "$here/peers/gpu_peer.py" "$peer_device" "${peer_runs[@]}" >"$scratch/peer" 2>>"$scratch/details" ||
    { say "PyTorch: not run, or not to its end; PYTHON names its interpreter" && ((++left_out)); }
  for run in "${small_runs[@]}"; do read -ra words <<<"$run" && compare 10 "${words[@]}"; done
  for run in "${large_runs[@]}"; do read -ra words <<<"$run" && compare 25 "${words[@]}"; done
}

say "ringfuse GPU check, $(date -u '+%F %R UTC')"
say "$machine"
say "$(ours 10 "$bin/ringfuse" --version 2>&1)"
stage "conformance" 45 "$bin/core_tests" --gtest_filter='Ops.*:Kernels.*:Half.*'
check_with_sanitizer
((gpus > 1)) || say "(the ranks below share one GPU, and NCCL takes them for two hosts)"
stage "two NCCL ranks" 30 "$bin/gpu_tests" --gtest_filter='AgreesWithTheCpu.*_2_fp16_nccl'
stage "collectives" 35 "$bin/gpu_tests" --gtest_filter='GpuCollectives.*_2:GpuJob.BothBench*'
stage "training against the CPU" 30 "$bin/gpu_tests" --gtest_filter='AgreesWithTheCpu.*_1_*:AgreesWithTheCpu.*_2_fp16_mpi'
stage "every model against the CPU" 50 "$bin/gpu_tests" --gtest_filter='GpuModels.*_1_*:GpuJob.AResNet*:GpuJob.Tf32*'
measure
say "$failures failed, $left_out not run, in $SECONDS s"

cat "$scratch/summary" "$scratch/details" >"$report"
echo "The report is in $report"
((failures == 0)) || exit 1
((left_out == 0)) || exit 3
