simulator: {function: "model.py:field"}
parameters: {a: [0, 1], b: [0, 1]}
outputs:
  curve:
    coordinates: {t: {from: 0, to: 5}}
    observed: [0.41, 0.49, 0.61, 0.7, 0.79, 0.9]
    sd: {sd: 0.05, length: 2}
execution: {jobs: 1}
