"""Many variants of one experiment: ablations, and tuning with Optuna."""
