#!/usr/bin/env bash
# job.sh runs this on other nodes than its own, to requeue the job if that node goes down. Under --no-kill, SLURM 22.05
# would leave the job running without its batch script, or let it fail.
#
# Usage: standby.sh JOB NODE
set -u
job=$1 node=$2
trap '' USR1 USR2
trap : TERM # It comes when the job ends, which may be because of that node.

while true; do
  sleep 30 &
  wait $! || kill $! 2>/dev/null
  read -r state reason < <(squeue --noheader --states=all --jobs="$job" --format='%T %r') || continue
  # A job that was cancelled stays so.
  [[ $state == RUNNING || $state == SUSPENDED || $reason == JobLaunchFailure ]] || exit 0
  if [[ $(sinfo --noheader --nodes="$node" --format=%T) == *down* ]]; then
    log=$(scontrol show job "$job" | sed -n 's/^ *StdErr=//p')
    scontrol requeue "$job" && [[ -f $log ]] && echo "ringfuse job: requeueing, since $node ran the batch script and is down" >>"$log"
    exit 0
  fi
  [[ $reason != JobLaunchFailure ]] || exit 0
done
