#!/usr/bin/env bash
# Checks ringfuse on this machine's GPU and measures it beside PyTorch, in under 10 minutes after the build.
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
  bin=$here/bin package=$here/python
  # shellcheck source=tests/gpu/bundle-environment.sh
  source "$here/bundle-environment.sh"
else
  bin=$here/../build/bin package=$here/../python
  "$here/run.sh" --show-only >/dev/null || exit
  [[ -x $bin/gpu_tests ]] || { echo "The GPU check needs a CUDA toolkit with cuBLAS, cuDNN and NCCL." >&2 && exit 2; }
fi

# The model, the batch, the steps, the type and any further flags.
small_runs=("mlp 256 300 fp16" "mlp 4096 300 fp16" "cnn 256 300 fp16" "cnn 4096 300 fp16")
large_runs=("resnet50 256 40 fp16" "gpt2 16 40 bf16")
device=cuda side_by_side=true
if [[ -n $emulated ]]; then
  machine="EMULATED: a rehearsal, whose speeds mean nothing"
  variables+=(RINGFUSE_MODULE_PATH="$emulated" RINGFUSE_EMULATOR_GPUS=1)
  library_path=$emulated:$library_path
  small_runs=("mlp 64 5 bf16" "cnn 64 5 bf16")
  large_runs=("resnet50 1 5 fp16 --width 1" "gpt2 1 5 bf16 --depth 1 --width 96 --seq-len 8 --vocabulary 64")
  gpus=1 device=cpu side_by_side=false peer_runs=("${small_runs[@]}" --compile mlp)
else
  machine=$(nvidia-smi --query-gpu=name,memory.total,compute_cap,driver_version --format=csv,noheader) ||
    { echo "nvidia-smi finds no GPU. To try this script without one, use --rehearse." >&2 && exit 2; }
  gpus=$(wc -l <<<"$machine")
  [[ -z ${CUDA_VISIBLE_DEVICES:-} ]] || gpus=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | wc -l)
  # These fit in 16 GB, and need no bf16.
  awk -F', ' '{ exit $2 + 0 < 60000 }' <<<"$machine" || side_by_side=false large_runs=("resnet50 128 30 fp16" "gpt2 4 30 fp16")
  peer_runs=("${large_runs[@]}" "${small_runs[@]}" --compile gpt2 resnet50)
  variables+=(RINGFUSE_TEST_REAL_SIZES=1)
fi
variables+=(LD_LIBRARY_PATH="$library_path" RINGFUSE_TEST_DEVICE=cuda RINGFUSE_TEST_GPUS="$gpus" NCCL_CHECK_POINTERS=1
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 "OMPI_MCA_btl=self,vader")

scratch=$(mktemp -d)
touch "$scratch"/{summary,details}
# A run that is cut off still leaves what it has found.
trap 'cat "$scratch/summary" "$scratch"/details* >"$report"; rm -rf "$scratch"' EXIT
export TORCHINDUCTOR_CACHE_DIR=${TORCHINDUCTOR_CACHE_DIR:-$scratch/compiled}
mpirun=("${RINGFUSE_TEST_MPIRUN:-mpirun}" --bind-to none)
has_torch=true
"$python" -c "import cloudpickle, pytest, torch; assert '$device' == 'cpu' or torch.cuda.is_available()" 2>/dev/null || has_torch=false

say() { echo "$*" | tee -a "$scratch/summary"; }

# Runs one of our programs: ours SECONDS COMMAND...
ours() { timeout --kill-after=3 "$1" env "${variables[@]}" "${@:2}"; }

# stage NAME SECONDS COMMAND...
stage() {
  local name=$1 start=$SECONDS verdict=passed log=$scratch/log-$BASHPID details=$scratch/details-$BASHPID
  ours "${@:2}" >"$log" 2>&1
  case $? in
    0) ! grep -q '^\[  PASSED  \] 0 ' "$log" || verdict="FAILED (ran no test)" ;;
    124 | 137) verdict="FAILED (not done in $2 s)" ;;
    *) verdict=FAILED ;;
  esac
  say "$name: $verdict, $((SECONDS - start)) s"
  { echo && echo "== $name" && grep -Ev '^\[( RUN |-----)' "$log" | tail -n 150; } >>"$details"
}

# The other checks load one of the GPUs meanwhile, so the doctor calls none slow.
check_kernels() {
  stage "doctor" 70 "${mpirun[@]}" -np "$gpus" "$bin/ringfuse" doctor --device cuda --slow-below 0.01
  stage "conformance" 200 "$bin/core_tests" --gtest_filter='Ops.*:Kernels.*:Half.*'
}

check_with_sanitizer() {
  local sanitizer own_kernels='Ops.*CrossEntropy*fp16:Ops.Flatten*:Ops.*Norm*fp16:Ops.Embedding*fp16:Ops.*WithDropout*fp16:Kernels.Ranges*:Kernels.Column*:Kernels.The*'
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
    { say "compute-sanitizer: not run, since it is not installed" && return; }
  local tool=(RINGFUSE_NO_GPU_CACHE=1 "$sanitizer" --error-exitcode 1 --report-api-errors no --tool)
  stage "compute-sanitizer memcheck" 180 "${tool[@]}" memcheck "$bin/core_tests" --gtest_filter='Ops.*fp16:Kernels.*'
  stage "compute-sanitizer racecheck" 90 "${tool[@]}" racecheck "$bin/core_tests" --gtest_filter="$own_kernels"
}

check_ranks() {
  stage "two NCCL ranks" 45 "$bin/gpu_tests" --gtest_filter='AgreesWithTheCpu.*_2_fp16_nccl'
  stage "collectives" 60 "$bin/gpu_tests" --gtest_filter='GpuCollectives.*_2:GpuJob.BothBench*'
  stage "checkpoints" 60 "$bin/gpu_tests" --gtest_filter='GpuTraining.Resumes*'
  stage "training against the CPU" 60 "$bin/gpu_tests" --gtest_filter='AgreesWithTheCpu.*_1_*:AgreesWithTheCpu.*_2_fp16_mpi'
}

check_python() {
  $has_torch || { say "the Python package: not run, since PYTHON lacks cloudpickle, pytest, or PyTorch for this device" && return; }
  local posing=()
  # shellcheck disable=SC2016  # Each rank's shell expands it.
  ((gpus > 1)) || posing=(sh -c 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK NCCL_NET=Socket NCCL_SOCKET_IFNAME=lo exec "$@"' sh)
  local two_ranks=(PYTHONPATH="$package" RINGFUSE_PREFIX="$bin/.." RINGFUSE_TRANSPORT=nccl RINGFUSE_TEST_DEVICE="$device"
    GLOO_SOCKET_IFNAME=lo OMPI_MCA_rmaps_base_oversubscribe=1 "${mpirun[@]}" -np 2 "${posing[@]}" "$python" -B)
  stage "the Python package" 45 "${two_ranks[@]}" "$here/python/on_device.py" "$device"
  local folder=$here/python/distributed_ranks
  local selection=("$folder")
  [[ $device == cuda ]] || selection=("$folder/test_transfers.py")
  stage "torch.distributed" 220 "${two_ranks[@]}" -m pytest -xq -p no:cacheprovider --confcutdir "$folder" "${selection[@]}"
}

check_models() {
  stage "every model and optimizer against the CPU" 270 "$bin/gpu_tests" --gtest_filter='GpuModels.*:GpuJob.AResNet*:GpuJob.Tf32*'
}

check_real_sizes() { stage "real sizes" 270 "$bin/gpu_tests" --gtest_filter='RealSizes.*'; }

compile_peer() {
  ! $has_torch || timeout --kill-after=3 260 "$python" -B "$here/peers/gpu_peer.py" "$device" "${peer_runs[@]}" --only-compile &>/dev/null
}

# compare SECONDS MODEL BATCH STEPS TYPE [FLAGS...]
compare() {
  local out=$scratch/$2-$3
  if ! ours "$1" "${mpirun[@]}" -np 1 "$bin/ringfuse" train --device cuda --model "$2" --data synthetic --batch-size "$3" \
    --steps "$4" --amp "$5" --lr 0.001 --no-checkpoints --progress plain --out "$out" "${@:6}" >>"$scratch/details" 2>&1; then
    say "$2, batch $3: FAILED" && return
  fi
  say "$2, batch $3, $5: $(awk -v model="$2" -v batch="$3" '
    $1 == "\"samples_per_s\":" { ours = $2 + 0 }
    $1 == "\"tokens_per_s\":" { tokens = $2 + 0 }
    $1 == "\"utilisation\":" { utilisation = $2 + 0 }
    $1 == "\"attention\":" { attention = $2 == "\"fused" ? ", attention fused" : ", ATTENTION NOT FUSED" }
    $1 == model && $2 == batch && $3 > theirs { theirs = $3; mode = $4 }
    END {
      printf "%.0f samples/s", ours
      if (tokens) printf ", %.0f tokens/s", tokens
      if (utilisation) printf " (%.0f%% of peak)", 100 * utilisation
      printf "%s", attention
      if (theirs) printf "; PyTorch, %s, %.0f; %.2fx", mode, theirs, ours / theirs
    }' "$out/summary.json" "$scratch/peer")"
}

measure() {
  local run words
  { echo && echo "== throughput"; } >>"$scratch/details"
  timeout --kill-after=3 160 "$python" -B "$here/peers/gpu_peer.py" "$device" "${peer_runs[@]}" >"$scratch/peer" 2>>"$scratch/details" ||
    say "PyTorch's speeds: not run, or not to the end; PYTHON names its interpreter"
  cat "$scratch/peer" >>"$scratch/details"
  for run in "${large_runs[@]}"; do read -ra words <<<"$run" && compare 40 "${words[@]}"; done
  for run in "${small_runs[@]}"; do read -ra words <<<"$run" && compare 10 "${words[@]}"; done
}

say "ringfuse GPU check, $(date -u '+%F %R UTC')"
say "$machine"
say "$(ours 10 "$bin/ringfuse" --version 2>&1)"
((gpus > 1)) || say "(ranks share the one GPU, and NCCL takes them for different hosts)"
# The checks run side by side, within 270 s. The measurements then have the machine to themselves, within 280 s. A small
# GPU has room for one check at a time, and so does a rehearsal.
for check in check_kernels check_with_sanitizer check_ranks check_python check_models check_real_sizes compile_peer; do
  "$check" &
  $side_by_side || wait
done
wait
measure
failures=$(grep -c ': FAILED' "$scratch/summary")
left_out=$(grep -c ': not run' "$scratch/summary")
say "$failures failed, $left_out not run, in $SECONDS s"

echo "The report is in $report"
((failures == 0)) || exit 1
((left_out == 0)) || exit 3
