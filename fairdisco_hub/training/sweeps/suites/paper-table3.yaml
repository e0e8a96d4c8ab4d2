# Out-domain on Fitzpatrick17k, as the authors ran it: the epoch is chosen on the test split.
format: 1
methods: [base, resm, rewt, atrb, fairdisco-no-contrast, fairdisco]
protocols: [paper-out-domain-a, paper-out-domain-b, paper-out-domain-c]
settings: {recipe: paper}
