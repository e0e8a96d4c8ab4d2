# The paper's Figure 3 on cached DINOv2-small features: one weight stays at 1 while the other varies.
format: 1
label: frozen DINOv2-S
methods: [fairdisco]
folds: [0, 1, 2, 3, 4]
settings: {recipe: frozen-crop, split: fitz-third-v1, half_weights: true}
vary:
  - {alpha: [0.1, 0.3, 1, 3, 10], beta: [1]}
  - {alpha: [1], beta: [0.1, 0.3, 1, 3, 10]}
