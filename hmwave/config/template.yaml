# Try it with `hmwave check study.yaml`; then `hmwave init study.yaml` and
# `hmwave run-wave study.h5 --until-done`. Paths are relative to this file.
seed: 1

simulator:
  # Each run has its own folder. The program prints lines such as `peak = 171.2`.
  command: ./model --beta {{beta}} --gamma {{gamma}}
  # function: model.py:simulate            # instead: takes keywords, returns a dict
  # templates: {model.nml: model.nml.tpl}  # input files with {{beta}} in them
  timeout: 1h

parameters:
  beta: [0.1, 0.8]                         # uniform
  gamma: {log_uniform: [0.01, 0.5]}
  # tau: {normal: {mean: 3, sd: 0.5}, min: 0}
  # layers: {integer: [10, 80]}

outputs:
  peak: {observed: 169, sd: 8.5, discrepancy: 5%}  # the errors of the data and of the model
  total: {range: [580, 651]}
  # depth: {observed: 2.1, sd: 0.2, read: {file: out.csv, value: mean(depth)}}

# waves: {runs: 45}                        # default: 5 a free parameter, at least 15
# execution: {jobs: 4, scheduler: local}   # or slurm
