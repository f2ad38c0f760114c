#!/bin/bash
#SBATCH --job-name=jttm
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
# sbatch slurm.sbatch study.yaml /shared/runs/mine [OPTIONS OF jttm run]
# Submit it with jttm's environment active. Submitting it again resumes the study.
set -eu
umask 077
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_REPORT_URL=disabled

# Another job may run Ray on the same nodes, so this one has ports and a folder of its own.
port=$((20000 + 2 * (SLURM_JOB_ID % 5000)))
head=$(hostname):$port
scratch=$(mktemp -u /tmp/jttm-XXXXXXXX)

# Ray opens its folder to all users, so that folder lies inside one that only you can enter.
start_ray() {
    mkdir -m 700 "$scratch" || exit
    trap 'rm -rf "$scratch"' EXIT
    ray start --block --disable-usage-stats --num-cpus "$SLURM_CPUS_PER_TASK" --object-store-memory 100000000 \
        --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0 "$@"
}
export scratch
export -f start_ray
# Some versions of srun do not inherit --cpus-per-task, and would bind all of a node's trials to one CPU.
step=(srun --overlap --cpus-per-task "$SLURM_CPUS_PER_TASK")
node=(bash -c 'start_ray "$@"' start_ray)

# This script runs on the first node, which is the head. Slurm ends Ray with the job.
"${step[@]}" --nodes 1 --ntasks 1 --nodelist "$SLURMD_NODENAME" "${node[@]}" --head --include-dashboard=false \
    --port $port --ray-client-server-port $((port + 1)) --temp-dir "$scratch/ray" &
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
    "${step[@]}" --nodes $others --ntasks $others --exclude "$SLURMD_NODENAME" "${node[@]}" --address "$head" &
fi

exec jttm run "$1" --out "$2" --address "$head" "${@:3}"
