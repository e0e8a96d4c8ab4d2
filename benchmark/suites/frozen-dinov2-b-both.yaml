# Give it --data twice: Fitzpatrick17k, then MILK10k.
format: 1
label: frozen DINOv2-B, both
methods: [base, fairdisco, fairdisco-adjusted]
folds: [0, 1, 2, 3, 4]
settings: {recipe: frozen-crop, backbone: facebook/dinov2-base, split: "fitz-third-v1,milk10k-v1"}
