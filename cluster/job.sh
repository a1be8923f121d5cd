#!/usr/bin/env bash
# The body of the batch scripts: runs a command on all of a SLURM job's ranks through `ringfuse run`, which restarts them
# within the allocation, and requeues the job until the command is done.
#
# Usage, as the last line of a batch script: exec cluster/job.sh COMMAND...
#   RINGFUSE_LAUNCHER      srun (default) or mpirun
#   RINGFUSE_MAX_RESTARTS  how often the ranks may be restarted in one allocation, and how often the job may be requeued (100)
#   RINGFUSE_MAX_FAILURES  how many starts in a row may fail or save no new checkpoint and still be tried again (3)
#   RINGFUSE_RUN_FLAGS     further flags for `ringfuse run`, as in "-np 28 --min-np 24"
set -uo pipefail
warning="" timed_out=0 requeued=0 status=""
trap 'warning=${warning:-USR1}' USR1
trap 'warning=TERM' TERM
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
restarts=${SLURM_RESTART_COUNT:-0}
max_restarts=${RINGFUSE_MAX_RESTARTS:-100}
max_failures=${RINGFUSE_MAX_FAILURES:-3}
launcher=${RINGFUSE_LAUNCHER:-srun}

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
  local unbuilt="ringfuse is neither on the PATH nor in $built. Build it, or load its module in the batch script"
  program=$(type -P -- "${1:-}") || case ${1:-} in
    ringfuse) refuse "$unbuilt" ;;
    *) refuse "'${1:-}' is not a program. Give the whole command, as in: ringfuse train --model cnn --data DIR --out run" ;;
  esac
  supervisor=("$built/ringfuse-run")
  [[ -x ${supervisor[0]} ]] || supervisor=("$(type -P ringfuse-run)") || supervisor=("$(type -P ringfuse)" run) || refuse "$unbuilt"
  [[ $launcher == srun || $launcher == mpirun ]] || refuse "RINGFUSE_LAUNCHER must be srun or mpirun, but is '$launcher'"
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
#   final        the command has failed in a way that no other start would mend, as by diverging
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

# For when the job will not start again.
remove_record() {
  [[ ! $record ]] || rm -f "$record"
  [[ ! -d $commits ]] || say "for a new job to go on from the last commit of hvd.elastic, set RINGFUSE_RUN_FLAGS=--commit-dir=${commits##*/}"
}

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

# With --no-kill, SLURM does not requeue a job that loses the node of this script. So up to two other nodes watch for that.
start_standby() {
  local count=$((${SLURM_JOB_NUM_NODES:-1} > 2 ? 2 : ${SLURM_JOB_NUM_NODES:-1} - 1))
  ((count > 0)) && [[ ${SLURMD_NODENAME:-} ]] || return 0
  (
    trap '' USR1
    exec srun --job-name=standby --overlap --no-kill --kill-on-bad-exit=0 --wait=0 --mpi=none --export=ALL --nodes="$count" \
      --ntasks="$count" --ntasks-per-node=1 --exclude="$SLURMD_NODENAME" bash "$here/standby.sh" "$job" "$SLURMD_NODENAME"
  ) >/dev/null 2>&1 &
}

run() {
  local flags supervising
  read -r -a flags <<<"${RINGFUSE_RUN_FLAGS:-}"
  (
    trap '' USR1 # Until it has its handler. The loop below repeats the signal.
    # SLURM decides when the time to save is over.
    exec "${supervisor[@]}" --launcher "$launcher" --min-np auto --max-restarts "$max_restarts" --max-failures "$max_failures" \
      --grace-period 86400 --commit-dir "$commits" "${flags[@]}" -- "$program" "${@:2}"
  ) &
  supervising=$!
  trap 'warning=TERM; kill -TERM "$supervising" 2>/dev/null; requeue_if_timed_out' TERM
  [[ $warning != TERM ]] || kill -TERM "$supervising"
  # A `wait` that a signal cuts short can lose the status.
  while kill -0 "$supervising" 2>/dev/null; do
    [[ $warning != USR1 ]] || kill -USR1 "$supervising" 2>/dev/null
    sleep 0.2
  done
  trap '' USR1 TERM
  wait "$supervising"
  status=$?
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
  # Done, bad usage or input, the findings of `ringfuse doctor`, or a divergence: another try would end in the same way.
  if ((status == 0 || status == 2 || status == 3)) || [[ $(tail -n 1 "${record:-/dev/null}") == final ]]; then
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

# The last task of an array has the id of the whole array.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
commits=$PWD/.ringfuse-$job.commits
open_record
export_end_time
say "start $((restarts + 1)) of job $job on $SLURM_JOB_NODELIST, $(date '+%F %T')"
start_standby
run "$@"
requeue_or_end
