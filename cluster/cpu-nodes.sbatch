#!/usr/bin/env bash
# Trains on the CPUs of several nodes. The job is requeued until the model is finished: see docs/clusters.md.
# Usage: sbatch cpu-nodes.sbatch [ringfuse train ...]
#SBATCH --account=ACCOUNT
#SBATCH --partition=PARTITION
#SBATCH --job-name=ringfuse
#SBATCH --time=04:00:00
# A task for each socket, with its cores.
#SBATCH --nodes=2 --ntasks-per-node=2 --cpus-per-task=16
#SBATCH --no-kill --requeue --open-mode=append --signal=B:USR1@120
trap : USR1 # Otherwise the time-limit warning would kill the job during set-up.

# module load openmpi
export RINGFUSE_LAUNCHER=${RINGFUSE_LAUNCHER:-srun} # or mpirun
# export RINGFUSE_RUN_FLAGS='-np 2'  # Fewer ranks than tasks leave the last nodes as spares.
command=(ringfuse train --model cnn --data synthetic --steps 20 --device cpu --out runs/cpu-nodes)

# SLURM runs a copy of this file, so ask it for the original's folder. If job.sh is not there, set RINGFUSE_CLUSTER.
[[ $SLURM_JOB_ID ]] || { echo "ringfuse job: error: this is no SLURM job. Run: sbatch $0" >&2; exit 2; }
submitted=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%o | head -n 1)
cluster=${RINGFUSE_CLUSTER:-$(dirname "${submitted%" $(head -n 1 <<<"$*")"}")}
[[ -f $cluster/job.sh ]] || { echo "ringfuse job: error: $cluster has no job.sh. Set RINGFUSE_CLUSTER to ringfuse's cluster/" >&2; exit 2; }
(($# > 0)) || set -- "${command[@]}"
exec bash "$cluster/job.sh" "$@"
