# One weight stays at 1 while the other varies. The paper's text gives no grid, so this one is ours.
format: 1
methods: [fairdisco]
protocols: [paper-in-domain]
settings: {recipe: paper}
vary:
  - {alpha: [0.1, 0.3, 1, 3, 10], beta: [1]}
  - {alpha: [1], beta: [0.1, 0.3, 1, 3, 10]}
