# Give it --data twice: Fitzpatrick17k, then MILK10k.
format: 1
label: frozen ConvNeXt-T, both
methods: [base, fairdisco, fairdisco-adjusted]
folds: [0, 1, 2, 3, 4]
settings: {recipe: frozen-crop, backbone: timm/convnext_tiny.fb_in22k, split: "fitz-third-v1,milk10k-v1"}
