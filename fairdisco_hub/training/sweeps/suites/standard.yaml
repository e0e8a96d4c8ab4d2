# The leak-free counterpart of Tables 2 and 3: duplicates on one side, the epoch chosen on validation.
format: 1
methods: [base, resm, rewt, atrb, adversarial, fairdisco-no-contrast, fairdisco]
protocols: [in-domain, out-domain-a, out-domain-b, out-domain-c]
folds: [0, 1, 2, 3, 4]
seeds: [0, 1, 2]
