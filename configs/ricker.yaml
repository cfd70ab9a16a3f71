# A chaotic, noisy Ricker population, matched by Wood's synthetic likelihood
#
# The data in counts.txt are synthetic, from log_r = 3.8, sigma = 0.3 and phi = 10.

seed: 1

simulator:
  command: "{{python}} ../examples/ricker/model.py counts.txt {{design}} {{results}}"
  links: [../examples/ricker/counts.txt]
  batch: 5000             # one call makes this many runs
  replicates: 200         # runs of each design point, each with its own seed
  keep: none

parameters:
  log_r: [3, 5]           # growth
  sigma: [0, 0.8]         # the sd of the yearly shocks
  phi: [4, 20]            # animals counted for each unit of population

# Summaries of counts.txt. They are known exactly: all the spread is the simulator's own.
outputs:
  mean: {observed: 36.58, sd: 1e-6}
  zeros: {observed: 16, sd: 1e-6}
  autocovariance0: {observed: 2745.5636, sd: 1e-6}
  autocovariance1: {observed: -897.15054, sd: 1e-6}
  autocovariance2: {observed: -287.60402, sd: 1e-6}
  autocovariance3: {observed: -368.1636, sd: 1e-6}
  autocovariance4: {observed: -137.51708, sd: 1e-6}
  autocovariance5: {observed: 752.40262, sd: 1e-6}
  changes1: {observed: 85.772488, sd: 1e-6}
  changes2: {observed: 0, sd: 1e-6}
  changes3: {observed: 0, sd: 1e-6}
  growth: {observed: 3.2515317, sd: 1e-6}
  crowding: {observed: -0.74408377, sd: 1e-6}

# The replicates' mean and covariance give each point a log-likelihood, which is then emulated.
criterion: synthetic_likelihood

waves:
  runs: 50

stop:
  runs: 120000
