# An SEIRS epidemic: 9 rates matched to 12 counts of infectious and recovered people
#
# The ranges and targets are from the tutorial of the hmer R package (Iskauskas et al. 2024).

seed: 1

simulator:
  # Called with the parameters as keywords; returns the outputs by name.
  function: ../examples/seirs/model.py:simulate

# Uniform priors, as [lowest, highest]. All are rates per day.
parameters:
  b: [0.00001, 0.0001]    # births
  mu: [0.00001, 0.0001]   # deaths from other causes
  beta1: [0.2, 0.3]       # transmission on day 0
  beta2: [0.1, 0.2]       # transmission from day 100 to day 180
  beta3: [0.3, 0.5]       # transmission from day 270
  epsilon: [0.07, 0.21]   # exposed people becoming infectious
  alpha: [0.01, 0.025]    # deaths from the disease
  gamma: [0.05, 0.08]     # recovery
  omega: [0.002, 0.004]   # loss of immunity

# I25 is the number infectious on day 25, and R25 the number recovered.
# sd is the standard deviation of the observation's error.
outputs:
  I25: {observed: 115.88, sd: 5.79}
  I40: {observed: 137.84, sd: 6.89}
  I100: {observed: 26.34, sd: 1.317}
  I200: {observed: 0.68, sd: 0.034}
  I300: {observed: 29.55, sd: 1.48}
  I350: {observed: 68.89, sd: 3.44}
  R25: {observed: 125.12, sd: 6.26}
  R40: {observed: 256.80, sd: 12.84}
  R100: {observed: 538.99, sd: 26.95}
  R200: {observed: 444.23, sd: 22.21}
  R300: {observed: 371.08, sd: 15.85}
  R350: {observed: 549.42, sd: 27.47}

thresholds:
  implausibility: 3       # rule out parameters that miss any output by more than 3 sd
