# Fitzpatrick17k alone, with the settings of the suites for MILK10k and for both, so that only the data differs.
# It repeats entries of frozen-dinov2-adjusted.yaml, so collect it with --results benchmark/studies/other_clinics.
format: 1
label: frozen DINOv2-S, Fitzpatrick17k
methods: [base, adjusted, fairdisco]
folds: [0, 1, 2, 3, 4]
settings: {recipe: frozen-crop, half_weights: true, split: fitz-third-v1}
