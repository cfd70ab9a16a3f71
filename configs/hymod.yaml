# The HYMOD rainfall-runoff model: 5 parameters matched to a stream's real discharge (needs spotpy)
#
# Install spotpy with: pip install 'hmwave[hymod]'
# The model, the weather and the measured discharge come with it (Houska et al. 2015; MIT licence).

seed: 1

simulator:
  # Returns two daily series, `month` and `discharge`. Each output's `read` reduces them.
  function: ../examples/hymod/model.py:simulate

parameters:
  cmax: [1, 500]                    # the soil's largest storage, mm
  bexp: {log_uniform: [0.1, 2]}     # how unevenly the storage is spread
  alpha: [0.1, 0.99]                # the share of runoff that takes the quick route
  Rs: {log_uniform: [0.001, 0.1]}   # the share of the slow store that drains each day
  Rq: [0.1, 0.99]                   # the same for each quick store

# Statistics of the measured daily discharge from 2013 to 2016, in l/s.
# The gauge's error (sd, 10%) and the model's own (discrepancy) are assumed, not measured.
outputs:
  mean_flow:
    read: mean(discharge)
    observed: 9.41
    sd: 0.94
    discrepancy: 1.61
  low_flow:
    read: quantile(discharge, 0.05)
    observed: 0.317
    sd: 0.032
    discrepancy: 0.248
  median_flow:
    read: median(discharge)
    observed: 4.31
    sd: 0.43
    discrepancy: 0.85
  high_flow:
    read: quantile(discharge, 0.95)
    observed: 34.95
    sd: 3.50
    discrepancy: 5.44
  winter_flow:
    read:
      where: month in [12, 1, 2]
      value: mean(discharge)
    observed: 18.20
    sd: 1.82
    discrepancy: 2.93
  summer_flow:
    read:
      where: 6 <= month <= 8
      value: mean(discharge)
    observed: 2.76
    sd: 0.28
    discrepancy: 0.61

thresholds:
  implausibility: 3
