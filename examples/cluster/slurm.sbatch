#!/bin/bash
#SBATCH --job-name=jttm
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
# sbatch slurm.sbatch study.yaml /shared/runs/mine
# Submit it with jttm's environment active. Submitting it again resumes the study.
set -eu
umask 077
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
head=$(hostname):6379
node=(--block --disable-usage-stats --num-cpus "$SLURM_CPUS_PER_TASK")

# This script runs on the first node, which is the head. Slurm ends Ray with the job.
srun --overlap --nodes 1 --ntasks 1 --nodelist "$(hostname)" ray start --head --include-dashboard=false "${node[@]}" &
head_step=$!
until timeout 30 ray health-check --address "$head" 2>/dev/null; do
    if ! kill -0 "$head_step" 2>/dev/null || [ "$SECONDS" -gt 300 ]; then
        echo "Ray's head did not start at $head; its messages are above" >&2
        exit 1
    fi
    sleep 2
done
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --overlap --nodes $others --ntasks $others --exclude "$(hostname)" ray start --address "$head" "${node[@]}" &
fi

exec jttm run "$1" --out "$2" --address "$head"
