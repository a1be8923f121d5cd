# shellcheck shell=bash disable=SC2154
# The `slurm` subcommand of testbed.sh, which sources this: slurmctld and munged on tb0, and a slurmd on each other host.

# Every host mounts BED/slurm here. So no setting holds the bed's path, which may be too long for a socket, and no
# command on the bed can reach the machine's own cluster.
slurm_folder=/etc/slurm

slurm_settings() {
  cat <<END
ClusterName=testbed
SlurmctldHost=tb0
SlurmUser=root
# A requeued job waits for cred_expire seconds.
AuthInfo=socket=$slurm_folder/munge.socket,cred_expire=30
MessageTimeout=60
StateSaveLocation=$slurm_folder/state
SlurmctldPidFile=$slurm_folder/slurmctld.pid
SlurmctldLogFile=$slurm_folder/slurmctld.log
SlurmdPidFile=$slurm_folder/%n/slurmd.pid
SlurmdLogFile=$slurm_folder/%n/slurmd.log
SlurmdSpoolDir=$slurm_folder/%n/spool
# PMIx fails between hosts that share this folder.
TmpFS=$slurm_folder/%n/tmp
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
# Memory is not counted and the cores are made up, so that many jobs run side by side.
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
MinJobAge=86400
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=tb[1-$1] CPUs=256 RealMemory=1000000 Gres=gpu:8
PartitionName=main Nodes=ALL Default=YES PreemptMode=OFF
PartitionName=preemptible Nodes=ALL GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
END
}

slurm_failed() {
  grep -hsE 'error:|fatal:' "$bed"/slurm/{slurmctld.log,*/slurmd.log} | tail -n 5 >&2 || true
  echo "testbed: SLURM did not start. Its settings and logs are in $bed/slurm" >&2 && exit 1
}

slurm() {
  local tool host gpu nodes folder=$bed/slurm
  for tool in munged slurmctld slurmd sbatch; do
    command -v "$tool" >/dev/null || refuse "$tool is missing. Install slurmctld, slurmd, slurm-client and munge"
  done
  [[ ! -e $folder ]] || refuse "$bed has a SLURM already. For other settings, take the bed down, and up again"
  mapfile -t nodes < <(hosts | tail -n +2)

  umask 022 # munged refuses a folder that others can write to.
  mkdir -p "$folder/state"
  { slurm_settings "${#nodes[@]}" && printf '%s\n' "$@"; } >"$folder/slurm.conf"
  (umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
  # Only device nodes count as GPUs. These are /dev/null.
  for gpu in {0..7}; do mknod "$folder/gpu$gpu" c 1 3 || exit 77; done
  echo "Name=gpu File=$slurm_folder/gpu[0-7]" >"$folder/gres.conf"
  for host in $(hosts); do
    mkdir -p "$folder/$host"/{spool,tmp}
    (on "$host" mount --bind "$folder" "$slurm_folder")
  done

  local munge=$slurm_folder/munge
  (on tb0 munged --socket=$munge.socket --key-file=$munge.key --pid-file=$munge.pid --log-file=$munge.log --seed-file=$munge.seed)
  (on tb0 slurmctld -c -i) || slurm_failed
  for host in "${nodes[@]}"; do (on "$host" slurmd) || slurm_failed; done
  local deadline=$((SECONDS + 120))
  until [[ $(on tb0 sinfo --noheader --partition=main --format='%D %t' 2>/dev/null) == "${#nodes[@]} idle" ]]; do
    ((SECONDS < deadline)) || slurm_failed
    ! grep -qs fatal: "$folder"/{slurmctld.log,*/slurmd.log} || slurm_failed
    sleep 0.1
  done
}
