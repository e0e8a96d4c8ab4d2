"""Many runs: a suite, its sweep, and the merging of its folds."""
