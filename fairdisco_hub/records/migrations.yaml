# What a release did where it did not store a setting. A new setting adds a line; no line ever changes.
settings:
  protocol: in-domain
  fold: 0
  split: null
  classes: null
  images: null
  image_column: null
  label_column: null
  diagnosis_column: null
  group_column: null
  patient_column: null
  skip_unreadable: false
  keep_unknown_groups: false
  find_duplicates: false
  class_map: {}
  encoding: null
  method: fairdisco
  recipe: default
  seed: 0
  backbone: resnet18.a1_in1k
  pretrained: true
  init_from: null
  image_size: 224
  whole_frame: false
  trainable_blocks: null
  cache_features: true
  neck_width: 512
  neck_activation: relu
  neck_dropout: 0.0
  standardise: false
  predict_kinds: false
  epochs: 20
  batch_size: 64
  lr: 0.001
  schedule: cosine
  warmup: 0.05
  weight_decay: 0.0
  head_rate: 1.0
  layer_decay: 1.0
  feature_dropout: 0.0
  averaging: 0.0
  alpha: 1.0
  beta: 0.8
  condition_weight: 0.0
  method_options: {}
  keep: best
  calibrate: false
  half_weights: false
  precision: auto
  compile: false
  gradient_accumulation_steps: 1

# For records that do not hold their own.
method_descriptions:
  base: Ordinary training, with the classes balanced.
  resm: Draws each class and group equally often.
  rewt: Weighs rare pairs of class and group more.
  atrb: Is told the group of each image.
  groh: A linear classifier on a frozen backbone.
  adversarial: Trains against a head that guesses the group.
  fairdisco: Hides the group, and draws each class together.
  fairdisco-no-contrast: FairDisCo without its contrastive loss.
  groupdro: Attends most to its worst class and group.
  dfr: Refits the last layer with all groups alike.
  erasure: Erases the group from the features, linearly.
  adjusted: Discounts how common each class is in each group.
  fairdisco-adjusted: FairDisCo, discounting how common each class is in each group.

dataset_pages:
  Fitzpatrick17k: https://github.com/mattgroh/fitzpatrick17k
  DDI: https://ddi-dataset.github.io
