#!/usr/bin/env bash
# The body of the batch scripts: runs a command on all of a SLURM job's ranks, passes warnings on to them, and requeues
# the job until the command is done.
#
# Usage, as the last line of a batch script: exec cluster/job.sh COMMAND...
#   RINGFUSE_LAUNCHER      srun (default) or mpirun
#   RINGFUSE_MAX_RESTARTS  how often the job may start again, for whatever reason (100)
#   RINGFUSE_MAX_FAILURES  how many failures in a row are tried again (3)
set -uo pipefail
warned=0 timed_out=0
trap 'warned=1' USR1 TERM
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
restarts=${SLURM_RESTART_COUNT:-0}
max_restarts=${RINGFUSE_MAX_RESTARTS:-100}
max_failures=${RINGFUSE_MAX_FAILURES:-3}

say() { printf 'ringfuse job: %s\n' "$*" >&2; }
refuse() { say "error: $*"; exit 2; }
# Never with 75: a site's RequeueExit would act on it, even after scancel.
give_up() { say "$*"; exit 1; }
job_field() { SLURM_TIME_FORMAT=%s squeue --noheader --states=all --jobs="$job" --format="$1"; }

check_usage() {
  [[ ${SLURM_JOB_ID:-} ]] || refuse "this is no SLURM job. Submit a batch script, as in: sbatch $here/cpu-nodes.sbatch"
  [[ $max_restarts,$max_failures =~ ^(0|[1-9][0-9]*),(0|[1-9][0-9]*)$ ]] ||
    refuse "RINGFUSE_MAX_RESTARTS and RINGFUSE_MAX_FAILURES must be whole numbers, but are '$max_restarts' and '$max_failures'"
  local built=${here%/*}/build/bin
  [[ $here != */share/ringfuse ]] || built=${here%/share/ringfuse}/bin
  program=$(PATH=$PATH:$built type -P -- "${1:-}") || case ${1:-} in
    ringfuse) refuse "ringfuse is neither on the PATH nor in $built. Build it, or load its module in the batch script" ;;
    *) refuse "'${1:-}' is no program. Give the whole command, as in: ringfuse train --model cnn --data DIR --out run" ;;
  esac
}

choose_srun() {
  local mpi=${SLURM_MPI_TYPE:-pmix}
  [[ $(srun --mpi=list 2>&1) == *"$mpi"* ]] ||
    refuse "this SLURM has no --mpi=$mpi. Set SLURM_MPI_TYPE to one of 'srun --mpi=list', or RINGFUSE_LAUNCHER=mpirun"
  # --wait ends the survivors of a dead rank. --kill-on-bad-exit would send them TERM, which asks for an orderly stop,
  # and their 75 could hide the first rank's status. srun 22.05 does not inherit --cpus-per-task.
  launcher=(srun --mpi="$mpi" --kill-on-bad-exit=0 --wait=15 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}")
}

choose_mpirun() {
  command -v mpirun >/dev/null || refuse "mpirun is not on the PATH. Load the MPI module in the batch script"
  [[ ! ${SLURM_GPUS_PER_TASK:-} || ${SLURM_JOB_NUM_NODES:-1} == 1 ]] ||
    refuse "to SLURM, mpirun is one task on each node, so its ranks there would share one task's GPUs. Use --gpus-per-node"
  # Open MPI would bind each rank to one core. Unbound, ringfuse divides a node's cores among its ranks.
  launcher=(bash "$here/mpirun.sh" ${SLURM_NTASKS:+-n "$SLURM_NTASKS"} --bind-to none)
  # SLURM's TERM would make mpirun and its daemons kill the ranks before they have saved. This needs coreutils 8.31.
  local shield=(env --block-signal=TERM)
  "${shield[@]}" true 2>/dev/null || return
  launcher=("${shield[@]}" "${launcher[@]}")
  export OMPI_MCA_orte_launch_agent="${shield[*]} ${OMPI_MCA_orte_launch_agent:-orted}"
  export PRTE_MCA_prte_launch_agent="${shield[*]} ${PRTE_MCA_prte_launch_agent:-prted}"
}

# ringfuse stops by itself before this time. SLURM 22.05 does not set it, and would pass on that of a job which submits.
export_end_time() {
  local end
  end=$(job_field %e) || return
  if [[ $end =~ ^[0-9]+$ ]]; then export SLURM_JOB_END_TIME=$end; else unset SLURM_JOB_END_TIME; fi
}

# Always as USR1, since TERM makes a launcher kill its ranks; and repeatedly, since one that is starting up drops it.
pass_on_warning() {
  warned=1
  [[ ! $repeater ]] || return 0
  while kill -USR1 "$launched" 2>/dev/null; do sleep 5; done &
  repeater=$!
}

# A job that has run into its time limit is killed soon, perhaps before the ranks have ended. Once only: a second call
# could undo a scancel.
requeue_if_timed_out() {
  ((!timed_out && restarts < max_restarts)) && [[ $(job_field %r) == TimeLimit ]] || return 0
  timed_out=1
  say "requeueing at the time limit"
  scontrol requeue "$job"
}

run() {
  "${launcher[@]}" "$program" "${@:2}" &
  launched=$! repeater=""
  trap pass_on_warning USR1
  trap 'pass_on_warning; requeue_if_timed_out' TERM
  ((!warned)) || pass_on_warning
  # A signal cuts a wait short.
  while kill -0 "$launched" 2>/dev/null; do wait "$launched"; done
  trap '' USR1 TERM
  wait "$launched"
  status=$?
  [[ ! $repeater ]] || kill "$repeater" 2>/dev/null
}

requeue_or_end() {
  local ending="status $status" resume="Submit the same command again to go on from the last checkpoint"
  # Done, bad usage or input, or the findings of `ringfuse doctor`: another try would end in the same way.
  if ((status == 0 || status == 2 || status == 3)); then
    say "ended with $ending"
    exit "$status"
  fi
  requeue_if_timed_out
  [[ $(job_field %T) != COMPLETING ]] || give_up "$ending, after SLURM has ended or requeued the job"
  ((restarts < max_restarts)) || give_up "error: $ending, and RINGFUSE_MAX_RESTARTS ($max_restarts) is reached. $resume"
  if ((status != 75 && !warned)); then
    ((++failures <= max_failures)) ||
      give_up "error: $ending, failure $failures in a row, and RINGFUSE_MAX_FAILURES is $max_failures. Mend the cause above. $resume"
    echo "$failures" >"$tally" || give_up "error: $ending, and failures cannot be counted in $PWD. $resume"
    ending+=", failure $failures in a row"
  fi
  say "requeueing after $ending"
  # Without Incomplete, this would revive a job that has just been cancelled.
  scontrol requeue Incomplete "$job" || give_up "error: the job cannot be requeued. $resume"
  exit 1
}

check_usage "$@"
case ${RINGFUSE_LAUNCHER:-srun} in
  srun) choose_srun ;;
  mpirun) choose_mpirun ;;
  *) refuse "RINGFUSE_LAUNCHER must be srun or mpirun, but is '$RINGFUSE_LAUNCHER'" ;;
esac
export SLURM_EXPORT_ENV=ALL # After sbatch --export=NONE, the ranks would lose what the batch script has set.

# The last task of an array has the id of the whole array.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
# The count of failures in a row lies in this file only while the job waits for its next start.
tally=.ringfuse-$job.failures failures=0
if ((restarts > 0)) && [[ -f $tally && $(<"$tally") =~ ^[1-9][0-9]*$ ]]; then failures=${BASH_REMATCH[0]}; fi
rm -f "$tally"

export_end_time
say "start $((restarts + 1)) of job $job on $SLURM_JOB_NODELIST, $(date '+%F %T')"
run "$@"
requeue_or_end
