#!/bin/bash
# Three workers and a ps on two nodes. Submit it from a clone that all nodes share, with tfmini on
# the PATH. Any arguments go to the script.
#
#     sbatch examples/between_graph.sbatch

#SBATCH --job-name=spirals
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=1
#SBATCH --time=00:10:00

# Some releases of srun do not take --cpus-per-task over from sbatch.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    tfmini launch --slurm --ps 1 examples/between_graph.py --checkpoints checkpoints "$@"
