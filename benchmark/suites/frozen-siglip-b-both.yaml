# Give it --data twice: Fitzpatrick17k, then MILK10k.
format: 1
label: frozen SigLIP-B, both
methods: [base, fairdisco, fairdisco-adjusted]
folds: [0, 1, 2, 3, 4]
settings: {recipe: frozen-crop, backbone: google/siglip-base-patch16-224, split: "fitz-third-v1,milk10k-v1"}
