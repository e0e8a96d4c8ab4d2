# The paper's methods, trained end to end. The size and epochs are what two cores can afford.
format: 1
label: ResNet-18, 64 px
methods: [base, fairdisco, fairdisco-no-contrast, resm, rewt, atrb, adversarial]
folds: [0, 1, 2, 3, 4]
settings: {split: fitz-third-v1, image_size: 64, epochs: 3}
