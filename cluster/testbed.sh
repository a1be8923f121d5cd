#!/usr/bin/env bash
# Several hosts on one machine, each with a network, a host name and shared memory of its own. Needs root.
#
# Usage: cluster/testbed.sh up BED HOSTS              make tb0, where mpirun runs, and tb1 to tbHOSTS; BED is a new folder
#        cluster/testbed.sh on BED HOST COMMAND...    run a command there, as in: on BED tb0 mpirun -H tb1:3,tb2:1 ...
#        cluster/testbed.sh slurm BED [SETTING...]    start SLURM, with further lines of slurm.conf; then: on BED tb0 sbatch ...
#        cluster/testbed.sh shape BED RATE [HOST...]  limit what hosts send, as in 1gbit or 100mbit; none lifts it
#        cluster/testbed.sh cut BED HOST [OTHER]      drop all of a host's packets, or those between two
#        cluster/testbed.sh crash BED HOST            cut a host off and kill its processes, as a power failure would
#        cluster/testbed.sh heal BED                  undo all cuts
#        cluster/testbed.sh processes BED             list the ids of the processes on the hosts
#        cluster/testbed.sh down BED                  kill those processes, and remove the hosts and the folder
# Exit status: 2 for bad usage, 77 where namespaces are not allowed.
set -euo pipefail
self=$(readlink -f "${BASH_SOURCE[0]}")
subnet=10.77.0
PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=cluster/testbed-slurm.sh
source "${self%/*}/testbed-slurm.sh"

refuse() { echo "testbed: $*" >&2 && exit 2; }
usage() { sed -n '4,13s/^# //p' "$self" >&2 && exit 2; }

# A holder process keeps each host's namespaces alive. They have no names, so beds never clash, and no
# namespace outlives its processes.
holder_of() {
  local pid namespace
  read -r pid namespace <"$bed/$1.holder"
  [[ $(readlink "/proc/$pid/ns/net") == "$namespace" ]] || refuse "$1 of $bed is gone. Take the bed down, and up again"
  echo "$pid"
}

hosts() { find "$bed" -maxdepth 1 -name 'tb*.holder' -printf '%f\n' | sed 's/\.holder$//' | sort -V; }

require_host() { [[ $1 =~ ^tb[0-9]+$ && -f $bed/$1.holder ]] || refuse "$bed has no host $1. Its hosts are $(hosts | xargs)"; }

in_network() {
  local pid
  pid=$(holder_of "$1")
  nsenter -t "$pid" -n "${@:2}"
}

# Hosts that shared a name or /dev/shm would be taken for one by MPI.
start_holder() {
  # shellcheck disable=SC2016
  setsid unshare --net --uts --mount --ipc sh -ec '
    hostname "$2"; mount --bind "$1/hosts" /etc/hosts; mount -t tmpfs shm /dev/shm; ip link set lo up
    echo "$$ $(readlink /proc/$$/ns/net)" >"$1/$2.new"; mv "$1/$2.new" "$1/$2.holder"; exec sleep infinity' \
    sh "$bed" "$1" </dev/null >/dev/null 2>>"$bed/log" &
  until [[ -f $bed/$1.holder ]]; do
    kill -0 $! 2>/dev/null || { echo "testbed: $1 could not be made: $(cat "$bed/log")" >&2 && exit 1; }
    sleep 0.01
  done
}

up() {
  [[ ${1:-} =~ ^[1-9][0-9]?$ ]] || refuse "the number of hosts must be from 1 to 99, but is '${1:-}'"
  local tool number
  unshare --net --uts --mount --ipc true 2>/dev/null || { echo "testbed: namespaces are not allowed here. It needs root" >&2 && exit 77; }
  for tool in ip tc nft unshare nsenter; do
    command -v "$tool" >/dev/null || refuse "$tool is missing. Install iproute2, nftables and util-linux"
  done
  [[ ! -e $bed ]] || refuse "$bed exists. Name a new folder, or take that bed down"
  [[ $bed != *:* ]] || refuse "'$bed' goes on the PATH, and cannot have a colon. Name another folder"
  mkdir -p "$bed"
  echo "127.0.0.1 localhost" >"$bed/hosts"
  trap down EXIT
  for number in $(seq 0 "$1"); do echo "$subnet.$((10 + number)) tb$number" >>"$bed/hosts"; done
  start_holder switch
  in_network switch ip link add bridge0 up type bridge || exit 77
  for number in $(seq 0 "$1"); do
    start_holder "tb$number"
    in_network switch ip link add "to-tb$number" master bridge0 up type veth peer name eth0 netns "$(holder_of "tb$number")" || exit 77
    in_network "tb$number" ip -batch - <<<"address add $subnet.$((10 + number))/24 dev eth0"$'\n'"link set eth0 up"
  done
  # Stands in for ssh, which passes no environment on.
  # shellcheck disable=SC2016
  printf '#!/usr/bin/env bash\nexec %q on %q "$1" env -i PATH="$PATH" HOME="$HOME" sh -c "${*:2}"\n' "$self" "$bed" >"$bed/testbed-agent"
  chmod +x "$bed/testbed-agent"
  trap - EXIT
}

on() {
  (($# >= 2)) || usage
  require_host "$1"
  local pid
  pid=$(holder_of "$1")
  # mpirun does not know that the hosts share cores, so it must neither bind ranks nor let them spin.
  export PATH=$bed:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp \
    OMPI_MCA_plm_rsh_agent=testbed-agent OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_hwloc_base_binding_policy=none \
    PRTE_MCA_plm_ssh_agent=testbed-agent PRTE_MCA_hwloc_default_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 \
    OMPI_MCA_btl_tcp_if_include=$subnet.0/24 OMPI_MCA_oob_tcp_if_include=$subnet.0/24
  [[ ! -d $bed/slurm ]] || export SLURM_CONF=$slurm_folder/slurm.conf
  exec nsenter -t "$pid" -n -u -m -i --wd="$PWD" "${@:2}"
}

shape() {
  [[ ${1:-} =~ ^(none|([1-9][0-9]{0,5})([mg])bit)$ ]] || refuse "the rate must be as in 100mbit or 1gbit, or none, but is '${1:-}'"
  local megabits=${BASH_REMATCH[2]:-0} chosen=("${@:2}") host
  [[ ${BASH_REMATCH[3]} != g ]] || megabits=$((megabits * 1000))
  ((${#chosen[@]} > 0)) || mapfile -t chosen < <(hosts)
  for host in "${chosen[@]}"; do require_host "$host"; done
  for host in "${chosen[@]}"; do
    if ((megabits == 0)); then
      in_network "$host" tc qdisc replace dev eth0 root pfifo limit 10000
    else # The burst is two milliseconds' worth, and no less than the largest packet.
      in_network "$host" tc qdisc replace dev eth0 root tbf rate "$1" burst "$((megabits < 280 ? 70 : megabits / 4))kb" latency 100ms
    fi
  done
}

cut_off() {
  (($# == 1 || $# == 2)) || usage
  local host
  for host in "$@"; do require_host "$host"; done
  [[ $1 != "${2:-}" ]] || refuse "a host has no link to itself. Name one host, or two different ones"
  in_network switch nft -f - <<<"add table bridge cuts
    add chain bridge cuts drops { type filter hook forward priority 0; }
    add rule bridge cuts drops iifname to-$1 ${2:+oifname to-$2} drop
    add rule bridge cuts drops oifname to-$1 ${2:+iifname to-$2} drop"
}

# Lists the processes on the hosts; with `all`, the namespace holders too. The kernel reuses namespace numbers, so a
# namespace counts only while its holder is still in it.
processes() {
  local holder pid namespace
  for holder in "$bed"/*.holder; do
    [[ -f $holder ]] || continue
    read -r pid namespace <"$holder"
    [[ $(readlink "/proc/$pid/ns/net") == "$namespace" && $(cat "/proc/$pid/comm") == sleep ]] || continue
    [[ ${1:-} != all ]] || pid=none
    find /proc/[0-9]*/ns/net -maxdepth 0 -printf '%l %h\n' 2>/dev/null |
      awk -v namespace="$namespace" -v holder="$pid" '{ split($2, path, "/") } $1 == namespace && path[3] != holder { print path[3] }' || true
  done
}

crash() {
  (($# == 1)) || usage
  cut_off "$1"
  local pid namespace
  namespace=$(readlink "/proc/$(holder_of "$1")/ns/net")
  for pid in $(processes); do
    [[ $(readlink "/proc/$pid/ns/net") != "$namespace" ]] || kill -KILL "$pid" 2>/dev/null || true
  done
}

down() {
  # A daemon may start a process between the listing and its own end, and only the holders show where to look.
  local left
  for _ in {1..20}; do
    left=$(processes)
    [[ -n $left ]] || break
    xargs kill -KILL <<<"$left" 2>/dev/null || true
  done
  processes all | xargs --no-run-if-empty kill -KILL 2>/dev/null || true
  rm -f "$bed"/{hosts,log,testbed-agent,*.holder,*.new}
  rm -rf "$bed/slurm"
  rmdir --ignore-fail-on-non-empty "$bed"
}

(($# >= 2)) || usage
bed=$(realpath -m -- "$2")
[[ $1 == up || -f $bed/switch.holder ]] || refuse "$bed is not a test bed. Make one with: cluster/testbed.sh up BED HOSTS"
case $1 in
  up | on | slurm | shape | crash | down | processes) "$1" "${@:3}" ;;
  cut) cut_off "${@:3}" ;;
  heal) in_network switch nft flush ruleset ;;
  *) usage ;;
esac
