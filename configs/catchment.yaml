# A catchment driven by rain: 40 days of flow are matched, and 40 more are forecast
#
# The rain and the gauge are synthetic: observe.py made the gauge, and holds the true parameters.

seed: 1

simulator:
  # Returns day, soil and flow for days 0 to 40 only.
  function: ../examples/catchment/model.py:simulate

parameters:
  capacity: [40, 120]       # of the soil, mm
  shape: [1, 2.5]           # how sharply runoff rises as the soil fills
  drying: [2, 6]            # mm a day from a wet soil
  recession: [0.15, 0.5]    # share of the river's store that leaves each day

outputs:
  # Series with `forcing` are together the state of a dynamic model. The recursive emulator
  # learns its daily step, and so can go on past the last day of the runs.
  soil:
    coordinates: &days {day: {from: 0, to: 80}}
    forcing: &weather
      rain: {file: ../examples/catchment/rain.csv, sd: error}   # uncertain after day 40
  flow:
    coordinates: *days
    forcing: *weather
    observed: {file: ../examples/catchment/gauge.csv}
    sd: 0.04
    discrepancy: {sd: 0.06, length: 5}
