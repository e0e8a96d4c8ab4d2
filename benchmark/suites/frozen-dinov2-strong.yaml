# FairDisCo with the settings that took the most skin type out of z on validation, at a small cost.
format: 1
label: frozen DINOv2-S, strong confusion
methods: [fairdisco]
folds: [0, 1, 2, 3, 4]
seeds: [0, 1, 2]
settings:
  recipe: frozen-crop
  split: fitz-third-v1
  half_weights: true
  alpha: 2
  epochs: 30
  keep: last
  method_options: {alpha_ramp: 0.3, group_head_rate: 10, balance_groups: true, confuse_head: false}
