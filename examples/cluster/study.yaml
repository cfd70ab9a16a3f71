# A study on Slurm. Copy this folder to a disk that the compute nodes can reach, then:
#   hmwave check study.yaml && hmwave init study.yaml
# and carry it on with `crontab` or `driver.sbatch`.

seed: 1

simulator:
  command: awk -v k={{k}} -v start={{start}} -f decay.awk   # put your own here
  timeout: 5m

parameters:
  k: {log_uniform: [0.05, 2]}
  start: [5, 20]

# Synthetic targets: the model's own results for k 0.3 and start 10.
outputs:
  after_1h: {observed: 7.41, sd: 0.2}
  after_5h: {observed: 2.23, sd: 0.1}

stop:
  waves: 6

execution:
  scheduler: slurm
  resources:                 # long options of sbatch, for each task
    time: 00:30:00
    mem: 500M
    # partition: short
    # account: my-project
  setup:                     # shell lines that start each task
    - export OMP_NUM_THREADS=1
    # - module load netcdf
  runs_per_task: 5
  deadline: 12h              # runs that are not done by then are set aside
  # wait_for: 70%            # judge a wave without its slowest runs
