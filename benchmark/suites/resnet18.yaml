# The paper's model and recipe, with the epoch chosen on validation rows.
format: 1
label: ResNet-18
methods: [fairdisco, base]
folds: [0]
settings: {recipe: paper, split: fitz-third-v1, half_weights: true}
