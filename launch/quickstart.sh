#!/usr/bin/env bash
# Installs what is missing, builds ringfuse, and trains the cnn on Fashion-MNIST with a rank for each GPU, or else
# on two CPU ranks.
# Arguments go to `ringfuse train`, and override the ones below. RANKS sets another rank count.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=launch/dependencies.sh
source "$root/launch/dependencies.sh"

# With a config file, the model and the data are the file's to name.
defaults=(--model cnn --data /usr/share/datasets/fashion-mnist)
[[ " $* " != *" --config"[\ =]* ]] || defaults=()
needs=("${run_needs[@]}")
[[ " $* " =~ \ --(data|config)[\ =] ]] || needs+=("$data_need")
require_packages "${needs[@]}"

gpus=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU' || true)
[[ ! -v CUDA_VISIBLE_DEVICES ]] || gpus=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -c '^[0-9GM]' || true)

# Only the command is built, and the GPU modules only where there is a GPU. `cmake --build build` adds the rest.
targets=(ringfuse)
if ((gpus > 0)); then
  fetch_cudnn_frontend "$root/build"
  targets+=(gpu_modules)
fi
cmake -S "$root" --preset release --log-level=WARNING
cmake --build "$root/build" --parallel "$(build_jobs)" --target "${targets[@]}"

if ((gpus > 0)) && ! "$root/build/bin/ringfuse" --version | grep -q 'cuda, cublas, cudnn'; then
  echo "There is a GPU, but no CUDA toolkit with cuDNN to build for it. Training on the CPU." >&2
  gpus=0
fi
((gpus > 0)) || defaults+=(--device cpu)

# Open MPI otherwise refuses to run as root, or on fewer cores than ranks (version 4, then 5).
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

# Unbound, the ranks share all cores; by default each of two ranks would get just one.
exec mpirun -np "${RANKS:-$((gpus > 0 ? gpus : 2))}" --bind-to none "$root/build/bin/ringfuse" train "${defaults[@]}" "$@"
