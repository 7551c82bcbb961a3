#!/usr/bin/env bash
# One ps and two workers, each on a node of its own. Every node must see gradwire and the data.
# Usage: sbatch configs/slurm_job.sbatch [flags of gradwire train]
#
# The job outlives a worker or a worker's node, saves two minutes before its time limit, and goes on
# from its checkpoint when it is requeued. Slurm starts no task again, so if the ps dies the job
# ends: submit it again with --run_dir runs/slurm-ID.
#SBATCH --job-name=gradwire
#SBATCH --nodes=3
#SBATCH --ntasks=3
#SBATCH --exclusive
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --output=gradwire-%j.out
#SBATCH --open-mode=append
set -euo pipefail

# The token travels in the environment, because other users can read a command line.
GRADWIRE_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
export GRADWIRE_TOKEN

# A site's defaults may end every task when one ends, or confine each to one core.
srun --export=ALL --no-kill --kill-on-bad-exit=0 --wait=0 --cpu-bind=none \
  gradwire train --auto_resume --run_dir "runs/slurm-$SLURM_JOB_ID" "$@"
