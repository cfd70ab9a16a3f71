# A Gaussian plume and synthetic measurements: learn the model's error, and predict reality
#
# The 695 measurements in survey.csv are synthetic. truth.py made them from a different plume, so
# no parameters can match them all. 25 are used here. After the waves, try:
#
#   hmwave calibrate study.h5 -o posterior.csv
#   hmwave forecast study.h5 -o forecast.csv      # the real deposit at all 695 sites

seed: 1

simulator:
  function: ../examples/plume/model.py:simulate
  watch: ../examples/plume/survey.csv

parameters:
  source: {log_uniform: [1, 1000]}        # the release, TBq
  velocity: {log_uniform: [0.001, 0.2]}   # of deposition, m/s

outputs:
  log_deposit:
    coordinates:
      site: {file: ../examples/plume/survey.csv, location: [km, degrees]}
    observed:
      file: ../examples/plume/survey.csv
      value: synthetic_log_deposit
      where: order <= 25                  # a random order of the sites
    sd: 0.15
    # A smooth function of the location. Its size and lengths are learned with the parameters.
    discrepancy: {learn: true}
