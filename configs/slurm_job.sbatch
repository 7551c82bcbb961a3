#!/usr/bin/env bash
# One ps and two workers, each on a node of its own. Every node must see gradwire and the data.
# Usage: sbatch configs/slurm_job.sbatch [flags of gradwire train]
#SBATCH --job-name=gradwire
#SBATCH --nodes=3
#SBATCH --ntasks=3
#SBATCH --exclusive
#SBATCH --time=01:00:00
#SBATCH --output=gradwire-%j.out
set -euo pipefail

# The token travels in the environment, because other users can read a command line.
GRADWIRE_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
export GRADWIRE_TOKEN

# --wait: if one task refuses its input, the others need not wait long for it.
srun --export=ALL --wait=30 gradwire train "$@"
