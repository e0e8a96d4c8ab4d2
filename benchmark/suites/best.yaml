# The recipe `best`, on the fold that any single checkpoint can join.
format: 1
label: DINOv2-S
methods: [fairdisco, base]
folds: [0]
settings: {recipe: best, whole_frame: false, split: fitz-third-v1}
