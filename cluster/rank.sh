#!/usr/bin/env bash
# job.sh starts each rank through this wrapper. SLURM and mpirun signal every process of a rank, so the wrapper keeps
# their signals from killing a command that has no handler for them.
#
# Usage: rank.sh COMMAND...
# shellcheck disable=SC2317 # Traps call these functions.
set -u
command="" told="" terminated=""
trap '[[ ! $command ]] || pass_on_warning 2>/dev/null' USR1
trap '[[ $command ]] || exit 143; terminated=1' TERM
trap : HUP INT QUIT USR2 # The command handles these itself.

# Launchers cannot forward TERM. So when only job.sh has received a TERM, it writes "term" into the job record.
pass_on_warning() {
  kill -USR1 "$command"
  [[ ! $told && ${RINGFUSE_JOB_RECORD:-} ]] && grep -qx "term ${SLURM_RESTART_COUNT:-0}" "$RINGFUSE_JOB_RECORD" &&
    send_term_to_handlers "$command"
}

# Sends TERM to the programs that handle TERM but not USR1. TERM would kill a shell, so its children are checked instead.
send_term_to_handlers() {
  local caught child
  if [[ $(readlink "/proc/$1/exe") == *sh ]]; then
    for child in $(<"/proc/$1/task/$1/children"); do send_term_to_handlers "$child"; done
  else
    caught=0x0$(sed -n 's/^SigCgt:\s*//p' "/proc/$1/status")
    ((caught >> ($(kill -l TERM) - 1) & ~caught >> ($(kill -l USR1) - 1) & 1)) && kill -TERM "$1" && told=1
  fi
}

# A shell cannot trap a signal that was ignored when it started.
is_script_with_usr1_trap() {
  local pattern='^[^#]*\btrap .*USR1'
  case ${1##*/} in
    bash | dash | ksh | sh | zsh) grep -qE "$pattern" <<<"$*" || { [[ -f ${2:-} ]] && grep -qE -- "$pattern" "$2"; } ;;
    *) head -c 100 "$1" | grep -q '^#!.*sh\b' && grep -qE -- "$pattern" "$1" ;;
  esac
}
on_usr1=""
! is_script_with_usr1_trap "$@" 2>/dev/null || on_usr1=-

# Writes the command's process id, and later its status. Bash's `wait` can lose a status when a signal comes with it.
run() {
  trap : HUP INT QUIT TERM USR1 USR2
  exec {pipe}>&1 >&"$output" {output}>&-
  (
    # An ignored signal stays ignored in all children, until one of them sets a handler.
    # shellcheck disable=SC2064
    trap "$on_usr1" USR1
    echo "$BASHPID" >&"$pipe"
    exec "$@"
  )
  echo $? >&"$pipe"
}

exec {output}>&1
exec {events}< <(run "$@")
read -r -u "$events" command
read -r -u "$events" status
# TERM ends a wrapper script at once. If the rank ended with it, the launcher would kill the program that is saving.
# The command's children inherit the pipe, so it stays open as long as they live.
if [[ $status == 143 ]]; then
  read -r -t 1 -u "$events" _ # This script's own TERM may come a moment later.
  [[ ! $terminated ]] || read -r -u "$events" _
fi
trap '' HUP INT QUIT TERM USR1 USR2
exit "${status:-137}"
