# An energy-balance climate: 6 parameters matched to temperature by latitude and month
#
# The observations are synthetic: observe.py made them, and holds the true parameters.

seed: 1

simulator:
  # Returns T as an array of 18 latitudes by 12 months.
  function: ../examples/climate/model.py:simulate

parameters:
  A: [195, 220]             # outgoing radiation at 0 C, W/m^2
  B: [1.7, 2.4]             # its rise with temperature, W/m^2/K
  D: [0.35, 0.8]            # poleward heat transport, W/m^2/K
  capacity: {log_uniform: [1, 6]}   # heat capacity, W yr/m^2/K
  albedo: [0.28, 0.33]
  ice_albedo: [0.45, 0.65]

outputs:
  T:
    coordinates:            # these make the output a field
      latitude: {from: -85, to: 85, step: 10}
      month: {from: 1, to: 12, period: 12}
    observed: {file: ../examples/climate/observations.csv}   # none in the polar night
    sd: error               # a column of that table
    # The model's own error is alike in neighbouring bands and months.
    discrepancy: {sd: 0.7, length: {latitude: 30, month: 6}}

criterion: multivariate     # all 200 observations together, by their Mahalanobis distance
