#!/usr/bin/env bash
# mpirun, with the same arguments, for jobs on several hosts. When a whole host drops off the network, ringfuse names it
# and every rank ends, but Open MPI's mpirun waits for that host until TCP gives up. This ends mpirun too.
set -uo pipefail

folder=$(mktemp -d) && mkfifo "$folder/errors" || exit
mpirun "$@" <&0 2>"$folder/errors" &
launcher=$!
exec 3<"$folder/errors"
rm -r "$folder"
for signal in HUP TERM USR1 USR2; do
  # shellcheck disable=SC2064
  trap "kill -$signal $launcher 2>/dev/null" "$signal"
done
trap 'kill -TERM $launcher 2>/dev/null' INT

deadline=""
while true; do
  IFS= read -r -t 1 -u 3 line
  status=$?
  printf '%s' "$line" >&2
  ((status != 0)) || echo >&2
  ((status != 1)) || break
  [[ $line != *"ringfuse: error: "* ]] || deadline=${deadline:-$((SECONDS + 6))}
  kill -0 "$launcher" 2>/dev/null || ((status == 0)) || break
  [[ -z $deadline ]] || ((SECONDS < deadline)) || kill -INT "$launcher" 2>/dev/null
done
# A signal cuts a wait short.
while kill -0 "$launcher" 2>/dev/null; do wait "$launcher"; done
wait "$launcher"
