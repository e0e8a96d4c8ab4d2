format: 1
methods: [base, fairdisco]
protocols: [in-domain, out-domain-a]
folds: [0, 1]
seeds: [0, 1]
label: small
settings: {image_size: 32, epochs: 1}
method_settings: {fairdisco: {beta: 0.5}}
vary:
  - {lr: [0.0003, 0.001]}
