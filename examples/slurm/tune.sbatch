#!/bin/bash
# Tunes one share of a workload in each task of a Slurm array; docs/cluster.md has the details.
#
#   job=$(sbatch --parsable tune.sbatch results --family gemm --workload shapes.csv)
#   sbatch --dependency="afterany:$job" --wrap "rocke-tune merge results --out results"
#
# Options on sbatch's command line override those below.
#SBATCH --job-name=rocke-tune
#SBATCH --array=0-7
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@60
set -euo pipefail

out=${1:?usage: sbatch tune.sbatch OUT_DIR [OPTION]...}
shift

# With exec, the signal before the time limit reaches the tuner, which then writes the best so far. A requeued task
# resumes from the journal.
exec rocke-tune --device all --shard auto --out "$out" "$@"
