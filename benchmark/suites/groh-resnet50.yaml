# GROH, with ResNet-50 in place of the paper's VGG-16.
format: 1
label: frozen ResNet-50 in place of VGG-16
methods: [groh]
protocols: [in-domain, out-domain-a, out-domain-b, out-domain-c]
folds: [0, 1, 2, 3, 4]
seeds: [0, 1, 2]
settings: {recipe: frozen-crop, backbone: resnet50.a1_in1k, split: fitz-third-v1, half_weights: true}
