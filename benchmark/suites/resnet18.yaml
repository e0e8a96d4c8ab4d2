# The paper's methods, trained end to end. The size and epochs let all 35 runs finish in about an hour
# on two cores without bf16. With more to spend, add --image-size and --epochs.
format: 1
label: ResNet-18, 64 px
methods: [base, fairdisco, fairdisco-no-contrast, resm, rewt, atrb, adversarial]
folds: [0, 1, 2, 3, 4]
settings: {split: fitz-third-v1, image_size: 64, epochs: 3}
