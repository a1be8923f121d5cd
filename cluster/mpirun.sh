#!/usr/bin/env bash
# mpirun, with the same arguments and two differences:
# - On TERM or Ctrl-C, Open MPI's mpirun kills its ranks within a second of telling them. This sends them USR1, and gives
#   them RINGFUSE_GRACE_SECONDS (120) to save. A second Ctrl-C ends them at once.
# - When a whole host drops off the network, ringfuse names it and every rank ends, but mpirun waits for that host until
#   TCP gives up. This ends mpirun too.
set -uo pipefail

grace=${RINGFUSE_GRACE_SECONDS:-120}
[[ $grace =~ ^(0|[1-9][0-9]{0,8})$ ]] ||
  { echo "ringfuse: error: RINGFUSE_GRACE_SECONDS is '$grace'. Set it to a whole number, or unset it" >&2; exit 2; }
# A terminal or a scheduler signals mpirun as well as this script. So mpirun blocks INT and TERM, and is ended with HUP.
shield=(env "--block-signal=INT,TERM")
"${shield[@]}" true 2>/dev/null || shield=(env) # Before coreutils 8.31.

folder=$(mktemp -d) && mkfifo "$folder/errors" || exit
"${shield[@]}" mpirun "$@" <&0 2>"$folder/errors" &
launcher=$!
exec 3<"$folder/errors"
rm -r "$folder"

deadline="" next_warning="" interrupts=0 is_stuck=0
end_within() { [[ $deadline ]] && ((deadline <= SECONDS + $1)) || deadline=$((SECONDS + $1)); }

ask_to_stop() {
  next_warning=${next_warning:-$SECONDS}
  end_within "$grace"
}

on_interrupt() {
  ask_to_stop
  ((++interrupts == 1)) || { end_within 0; return; }
  echo "ringfuse: the ranks have $grace s to save and stop. Press Ctrl-C again to end them now" >&2
}

for signal in HUP USR1 USR2; do
  # shellcheck disable=SC2064
  trap "kill -$signal $launcher 2>/dev/null" "$signal"
done
trap ask_to_stop TERM
trap on_interrupt INT
trap '' PIPE # Ctrl-C also ends a `tee` that reads stderr.

# The watchdog aborts the job with these stall reports. After any other error, a rank may have something left to save.
lost_host='ringfuse: error: .*( is silent|nothing has moved|MPI has not )'
line=""
while true; do
  IFS= read -r -t 1 -u 3 part
  status=$?
  printf '%s' "$part" >&2
  ((status != 0)) || echo >&2
  ((status != 1)) || break
  line+=$part # The timeout can fall within a line.
  [[ ! $line =~ $lost_host ]] || { end_within 6; is_stuck=1; }
  ((status != 0)) || line=""
  ((${#line} <= 4096)) || line=${line: -4096} # A progress bar never ends its line.
  kill -0 "$launcher" 2>/dev/null || ((status == 0)) || break
  if [[ $deadline ]] && ((SECONDS >= deadline)); then
    if ((is_stuck)); then
      # With a host lost, mpirun's clean shutdown hangs or crashes. Its daemons end their ranks when it is gone.
      disown "$launcher"
      kill -KILL "$launcher" 2>/dev/null
      exit 1
    fi
    kill -HUP "$launcher" 2>/dev/null
    deadline=$((SECONDS + 4)) next_warning="" is_stuck=1
  elif [[ $next_warning ]] && ((SECONDS >= next_warning)); then
    kill -USR1 "$launcher" 2>/dev/null
    next_warning=$((SECONDS + 5)) # A rank that is still starting up ignores USR1.
  fi
done
# A `wait` that a signal cuts short can lose the status.
while kill -0 "$launcher" 2>/dev/null; do sleep 0.05; done
trap '' HUP INT TERM USR1 USR2
wait "$launcher"
