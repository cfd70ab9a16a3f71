# A surface with two peaks: find both from their height, by the resampling design

seed: 1

simulator:
  function: ../examples/peaks/model.py:simulate

parameters:
  x: [0, 1]
  y: [0, 1]

# Both summits are 10 high, at (0.25, 0.7) and (0.78, 0.28).
outputs:
  height: {observed: 10, sd: 0.1}

waves:
  runs: 20
  design: resampling      # put runs where the emulator predicts the closest fits

stop:
  waves: 5
