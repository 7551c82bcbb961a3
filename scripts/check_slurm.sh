#!/usr/bin/env bash
# Submits configs/slurm_job.sbatch to a private one-node Slurm and checks the result. Needs root.
# Installs what is missing, and builds unless GRADWIRE_BUILD_DIR is set.
# Usage: scripts/check_slurm.sh
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=scripts/rehearsal/daemons.sh
source "$root/scripts/rehearsal/daemons.sh"
# shellcheck source=scripts/rehearsal/scheduler_check.sh
source "$root/scripts/rehearsal/scheduler_check.sh"

start_munge() {
  mkdir -m 755 /run/munge
  (umask 077 && head -c 128 /dev/urandom >munge.key)
  /usr/sbin/munged --foreground --key-file "$PWD/munge.key" --seed-file "$PWD/munge.seed" \
    >munged.log 2>&1 &
  wait_until 10 test -S /run/munge/munge.socket.2 || fail_with_logs "munged did not start."
}

# The node claims a CPU for each task, however few the machine has.
write_slurm_config() {
  cat >"$SLURM_CONF" <<END
ClusterName=rehearsal
SlurmctldHost=node0
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=node0 CPUs=3
PartitionName=main Nodes=node0 Default=YES
END
}

node_is_idle() { [[ $(timeout 5 sinfo --noheader --format %T 2>/dev/null) == idle ]]; }

start_slurm() {
  export SLURM_CONF=$PWD/slurm.conf
  write_slurm_config
  mkdir state spool
  /usr/sbin/slurmctld -D >slurmctld.log 2>&1 &
  /usr/sbin/slurmd -D >slurmd.log 2>&1 &
  wait_until 60 node_is_idle || fail_with_logs "Slurm's node did not come up."
}

if [[ ${1:-} != --on_node0 ]]; then
  require_rehearsal
  for daemon in munge slurmd slurmctld; do install_daemon "$daemon" "$daemon"; done
  install_packages slurm-wlm
  continue_on_node0
fi

train_reference
start_munge
start_slurm
timeout 180 sbatch --quiet --wait --nodes 1 --output job.log "$root/configs/slurm_job.sbatch" \
  "${job_flags[@]}" --run_dir batch || fail_with_logs "sbatch exited with status $?."
check_run batch Slurm
