"""Every stored form, with its version and defaults; licences; the pooling of folds and seeds."""
