simulator: {function: "model.py:replicated", replicates: 4}
parameters: {a: [0, 1], b: [0, 1]}
outputs:
  y: {observed: 0.65, sd: 0.05}
  z: {observed: 0.6, sd: 0.05}
execution: {jobs: 1}
