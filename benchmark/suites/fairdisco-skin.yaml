# The heads of fairdisco-skin, with and without FairDisCo's losses. Give it --data twice: Fitzpatrick17k, then MILK10k.
format: 1
label: kinds on SigLIP2-B and DINOv2-S, both
methods: [adjusted, fairdisco-adjusted]
folds: [0, 1, 2, 3, 4]
settings: {recipe: skin, split: "fitz-third-v1,milk10k-v1"}
