# In-domain on Fitzpatrick17k, as the authors ran it: the epoch is chosen on the test split.
format: 1
methods: [groh, base, resm, rewt, atrb, fairdisco-no-contrast, fairdisco]
protocols: [paper-in-domain]
settings: {recipe: paper}
