# Give it --data twice: Fitzpatrick17k, then MILK10k.
format: 1
label: frozen DINOv2-S, both
methods: [base, adjusted, fairdisco-adjusted]
folds: [0, 1, 2, 3, 4]
settings: {recipe: frozen-crop, half_weights: true, split: "fitz-third-v1,milk10k-v1"}
