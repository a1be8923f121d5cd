#!/usr/bin/env bash
# The body of the batch scripts: runs a command on all of a SLURM job's ranks, forwards the warning signal (USR1 or
# TERM) to them, and requeues the job until the command is done.
#
# Usage, as the last line of a batch script: exec cluster/job.sh COMMAND...
#   RINGFUSE_LAUNCHER      srun (default) or mpirun
#   RINGFUSE_MAX_RESTARTS  how often the job may start again, for whatever reason (100)
#   RINGFUSE_MAX_FAILURES  how many starts in a row may fail or save no new checkpoint and still be requeued (3)
set -uo pipefail
warned=0 timed_out=0 requeued=0 status=""
trap 'warned=1' USR1 TERM
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
restarts=${SLURM_RESTART_COUNT:-0}
max_restarts=${RINGFUSE_MAX_RESTARTS:-100}
max_failures=${RINGFUSE_MAX_FAILURES:-3}

say() { printf 'ringfuse job: %s\n' "$*" >&2; }
refuse() { say "error: $*"; exit 2; }
# Never exits with 75: a site's RequeueExit would act on it, even after scancel.
give_up() { say "$*"; remove_record; exit 1; }
job_field() { SLURM_TIME_FORMAT=%s squeue --noheader --states=all --jobs="$job" --format="$1"; }

check_usage() {
  [[ ${SLURM_JOB_ID:-} ]] || refuse "this is no SLURM job. Submit a batch script, as in: sbatch $here/cpu-nodes.sbatch"
  [[ $max_restarts,$max_failures =~ ^(0|[1-9][0-9]*),(0|[1-9][0-9]*)$ ]] ||
    refuse "RINGFUSE_MAX_RESTARTS and RINGFUSE_MAX_FAILURES must be whole numbers, but are '$max_restarts' and '$max_failures'"
  local built=${here%/*}/build/bin
  [[ $here != */share/ringfuse ]] || built=${here%/share/ringfuse}/bin
  # It stays on the PATH, since pip's `ringfuse` may come first, and looks there for the command.
  PATH=$PATH:$built
  program=$(type -P -- "${1:-}") || case ${1:-} in
    ringfuse) refuse "ringfuse is neither on the PATH nor in $built. Build it, or load its module in the batch script" ;;
    *) refuse "'${1:-}' is not a program. Give the whole command, as in: ringfuse train --model cnn --data DIR --out run" ;;
  esac
}

choose_srun() {
  local mpi=${SLURM_MPI_TYPE:-pmix}
  [[ $(srun --mpi=list 2>&1) == *"$mpi"* ]] ||
    refuse "this SLURM has no --mpi=$mpi. Set SLURM_MPI_TYPE to one of 'srun --mpi=list', or RINGFUSE_LAUNCHER=mpirun"
  # --wait and --kill-on-bad-exit would end a rank that is still saving, so watch_for_dead_rank replaces them.
  # srun 22.05 does not inherit --cpus-per-task.
  launcher=(srun --mpi="$mpi" --kill-on-bad-exit=0 --wait=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}")
}

choose_mpirun() {
  command -v mpirun >/dev/null || refuse "mpirun is not on the PATH. Load the MPI module in the batch script"
  [[ ! ${SLURM_GPUS_PER_TASK:-} || ${SLURM_JOB_NUM_NODES:-1} == 1 ]] ||
    refuse "with --gpus-per-task, all of mpirun's ranks on a node would share one task's GPUs. Use --gpus-per-node"
  # Open MPI would bind each rank to one core. Unbound, ringfuse divides a node's cores among its ranks.
  launcher=(bash "$here/mpirun.sh" ${SLURM_NTASKS:+-n "$SLURM_NTASKS"} --bind-to none)
  # SLURM decides when the time to save is over.
  export RINGFUSE_GRACE_SECONDS=${RINGFUSE_GRACE_SECONDS:-86400}
  # SLURM's TERM would make mpirun's daemons kill the ranks before they have saved. This needs coreutils 8.31.
  local shield=(env --block-signal=TERM)
  "${shield[@]}" true 2>/dev/null || return
  export OMPI_MCA_orte_launch_agent="${shield[*]} ${OMPI_MCA_orte_launch_agent:-orted}"
  export PRTE_MCA_prte_launch_agent="${shield[*]} ${PRTE_MCA_prte_launch_agent:-prted}"
}

# ringfuse saves and stops before SLURM_JOB_END_TIME. SLURM 22.05 does not set that variable, and a job that was
# submitted from another job would inherit a wrong value.
export_end_time() {
  local end
  end=$(job_field %e) || return
  if [[ $end =~ ^[0-9]+$ ]]; then export SLURM_JOB_END_TIME=$end; else unset SLURM_JOB_END_TIME; fi
}

# The record is a file that lasts from the job's first start to its end. Each line adds an event:
#   start N      this script has begun start N
#   reports 1    the command will report its checkpoints
#   step N       the command has saved a checkpoint of step N
#   term N       after N restarts, this script received a TERM that the ranks did not
#   end STATUS   the command has ended; "limit" if it was still running at the time limit
open_record() {
  local path=$PWD/.ringfuse-$job.record heading="ringfuse job record" first=""
  record=""
  unset RINGFUSE_JOB_RECORD
  if [[ -f $path && ! -L $path ]] && read -r first <"$path" && [[ $first == "$heading" ]]; then
    ((restarts > 0)) || echo "$heading" >"$path" # From an earlier job with this id.
  elif [[ -e $path || -L $path ]]; then
    return
  else
    echo "$heading" >"$path" || { rm -f "$path"; return; }
  fi 2>/dev/null
  record=$path
  export RINGFUSE_JOB_RECORD=$path
  add_to_record start "$((restarts + 1))"
}

add_to_record() { [[ $record ]] && echo "$*" 2>/dev/null >>"$record"; }
remove_record() { [[ ! $record ]] || rm -f "$record"; }

# Sets `failures` to the number of failed starts in a row, and `advanced` if the latest start saved a new checkpoint.
count_failures() {
  local event value kept=0 step="" end="" reports=0
  failures=0
  while read -r event value; do
    case $event in
      reports) reports=1 ;;
      step) [[ ! $value =~ ^(0|[1-9][0-9]{0,17})$ ]] || step=$value reports=1 ;;
      end) end=$value ;;
      start)
        advanced=$((${step:-0} > kept))
        # For a command that never reports checkpoints, status 75 counts as a save.
        [[ $end != 75 ]] || ((reports)) || advanced=1
        ((!advanced)) || failures=0
        case $end in
          "") ;; # A preemption or a lost node is not the job's failure.
          75 | limit) ((advanced || ++failures)) ;;
          *) ((++failures)) ;;
        esac
        kept=${step:-$kept} step="" end=""
        ;;
    esac
  done < <(cat "${record:-/dev/null}" 2>/dev/null; printf '\nstart\n')
}

# Forwards the warning as USR1, which rank.sh makes harmless. TERM would make a launcher kill its ranks, and SLURM sends
# them its own. The signal is repeated, since a rank that is still starting up ignores it.
pass_on_warning() {
  warned=1
  [[ ! $repeater ]] || return 0
  {
    ((SECONDS > launched_at + 1)) || sleep 1 # USR1 would kill a launcher that has no handler yet.
    while kill -USR1 "$launched"; do sleep 5; done
  } >/dev/null 2>&1 &
  repeater=$!
}

# A job that has run into its time limit is killed soon, perhaps before the ranks have ended. So it is
# requeued here, but only once: a second requeue could undo a scancel.
requeue_if_timed_out() {
  ((!requeued)) || return 0
  if ((!timed_out)); then
    [[ $(job_field %r) == TimeLimit ]] || return 0
    timed_out=1
    [[ $status == 75 ]] || add_to_record end limit
  fi
  count_failures
  if ((restarts < max_restarts && failures <= max_failures)); then
    requeued=1
    say "requeueing at the time limit"
    scontrol requeue "$job"
  elif [[ ! $status ]]; then
    say "not requeueing at the time limit: this is restart $restarts of $max_restarts, and failure $failures in a row of $max_failures"
  fi
}

# shellcheck disable=SC2317 # A trap calls it.
on_term() {
  pass_on_warning
  requeue_if_timed_out
  ((timed_out)) || [[ $(job_field %T) != RUNNING ]] || add_to_record term "$restarts"
}

# Reads srun's stderr, and sends this script ALRM 15 s after a rank dies. The other ranks would wait for it for ever.
watch_for_dead_rank() {
  local line
  grep --text --line-buffered -E 'srun: error: [^ ]+: tasks? [0-9]' | {
    while read -r line && [[ $line == *"exit code 75" ]]; do :; done
    [[ $line ]] || return 0
    read -r -d '' -t 15 line
    (($? <= 128)) || kill -ALRM $$
    cat >/dev/null
  }
}

run() {
  exec 3> >(trap '' USR1 TERM; tee -p >(watch_for_dead_rank) >&2)
  local relay=$!
  "${launcher[@]}" bash "$here/rank.sh" "$program" "${@:2}" 2>&3 3>&- &
  launched=$! launched_at=$SECONDS repeater=""
  exec 3>&-
  trap pass_on_warning USR1
  trap on_term TERM
  trap 'say "ending the remaining ranks, since one has failed"; kill -TERM "$launched"' ALRM
  ((!warned)) || pass_on_warning
  # A `wait` that a signal cuts short can lose the status.
  while kill -0 "$launched" 2>/dev/null; do sleep 0.2; done
  trap '' USR1 TERM ALRM
  wait "$launched"
  status=$?
  [[ ! $repeater ]] || kill "$repeater" 2>/dev/null
  # Wait for the last lines of stderr to reach the log.
  for _ in {1..50}; do kill -0 "$relay" 2>/dev/null && sleep 0.1; done
}

# Keeps the record only if the job will start again. SLURM counts a restart as soon as it requeues the job.
leave_to_slurm() {
  say "status $status, after SLURM has ended or requeued the job"
  local count
  read -r count < <(squeue --noheader --states=all --jobs="$job" --Format=RestartCnt)
  ((requeued)) || [[ $count != "$restarts" ]] || remove_record
  exit 1
}

requeue_or_end() {
  local ending="status $status" resume="Submit the same command again to resume from the last checkpoint"
  # Done, bad usage or input, or the findings of `ringfuse doctor`: another try would end in the same way.
  if ((status == 0 || status == 2 || status == 3)); then
    say "ended with $ending"
    remove_record
    exit "$status"
  fi
  ((status != 75)) || add_to_record end 75
  requeue_if_timed_out
  if ((requeued)) || { ((!timed_out)) && [[ $(job_field %T) == COMPLETING ]]; }; then leave_to_slurm; fi

  ((restarts < max_restarts)) || give_up "error: $ending, and RINGFUSE_MAX_RESTARTS ($max_restarts) is reached. $resume"
  ((status == 75 || timed_out)) || add_to_record end "$status" ||
    give_up "error: $ending, and failures cannot be counted, since the job record cannot be written in $PWD. $resume"
  count_failures
  if ((failures > 0)); then
    ((advanced)) || ending+=" with no new checkpoint reported"
    ending+=", failure $failures in a row"
  fi
  ((failures <= max_failures)) ||
    give_up "error: $ending, and RINGFUSE_MAX_FAILURES is $max_failures. Fix the cause above, or allow more time. $resume"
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
open_record
export_end_time
say "start $((restarts + 1)) of job $job on $SLURM_JOB_NODELIST, $(date '+%F %T')"
run "$@"
requeue_or_end
