#!/bin/bash
# For clusters that forbid cron, or fitting on a login node. From the study's folder, with hmwave
# on PATH: sbatch driver.sbatch
# Each job makes one tick, and queues the next while runs are pending.
#SBATCH --job-name=hmwave-driver
#SBATCH --time=01:00:00
#SBATCH --mem=2G
#SBATCH --output=hmwave.log
#SBATCH --open-mode=append

hmwave run-wave study.h5 --until-done --no-wait
status=$?
if [ "$status" -eq 75 ]; then  # try later
    exec sbatch --begin="now+${TICK_SECONDS:-300}" driver.sbatch
fi
exit "$status"
