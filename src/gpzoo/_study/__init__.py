"""Studies: data sets × models × methods × folds, from one TOML."""
