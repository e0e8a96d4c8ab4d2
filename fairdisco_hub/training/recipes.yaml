# The settings in which each recipe differs from the defaults.
default: {}
paper:
  backbone: resnet18.tv_in1k
  whole_frame: false
  lr: 1.0e-4
  schedule: step
  warmup: 0.0
frozen: &frozen
  backbone: facebook/dinov2-small
  trainable_blocks: 0
  standardise: true
  neck_activation: gelu
  neck_dropout: 0.2
  predict_kinds: true
  epochs: 12
  weight_decay: 0.05
skin:
  <<: *frozen
  backbone: google/siglip2-base-patch16-224+facebook/dinov2-small
  batch_size: 128
  warmup: 0.3
  keep: last
  half_weights: true
frozen-crop:
  backbone: facebook/dinov2-small
  whole_frame: false
  trainable_blocks: 0
  epochs: 12
fine-tune:
  epochs: 10
  batch_size: 32
  lr: 3.0e-5
  head_rate: 30.0
  weight_decay: 0.05
best:
  backbone: facebook/dinov2-small
  trainable_blocks: 3
  epochs: 6
  lr: 2.0e-4
  head_rate: 5.0
  layer_decay: 0.7
  weight_decay: 0.05
  feature_dropout: 0.6
  averaging: 0.98
  calibrate: true
  half_weights: true
