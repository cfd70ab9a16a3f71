simulator: {function: "model.py:scalar"}
parameters: {a: [0, 1], b: [0, 1], kind: {choice: [dry, wet]}, scale: {fixed: 1}}
outputs:
  y: {observed: 0.65, sd: 0.05}
  z: {observed: 0.6, sd: 0.05}
execution: {jobs: 1}
