# Every method on cached DINOv2-small features.
format: 1
label: frozen DINOv2-S
methods: [base, resm, rewt, atrb, groh, adversarial, fairdisco-no-contrast, fairdisco, groupdro, dfr, erasure]
protocols: [in-domain, out-domain-a, out-domain-b, out-domain-c]
folds: [0, 1, 2, 3, 4]
seeds: [0, 1, 2]
settings: {recipe: frozen-crop, split: fitz-third-v1, half_weights: true}
method_settings:
  groh: {backbone: facebook/dinov2-small}
