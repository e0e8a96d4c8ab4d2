# The adjusted methods beside their baselines. Its records replace those of frozen-dinov2.yaml for the same runs.
format: 1
label: frozen DINOv2-S
methods: [base, adjusted, fairdisco, fairdisco-adjusted]
folds: [0, 1, 2, 3, 4]
seeds: [0, 1, 2]
settings: {recipe: frozen-crop, split: fitz-third-v1}
