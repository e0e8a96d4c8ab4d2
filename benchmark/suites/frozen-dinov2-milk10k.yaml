# MILK10k alone, in the three classes that the datasets share.
format: 1
label: frozen DINOv2-S, MILK10k
methods: [base, adjusted]
folds: [0, 1, 2, 3, 4]
settings: {recipe: frozen-crop, half_weights: true, split: milk10k-v1, classes: 3}
