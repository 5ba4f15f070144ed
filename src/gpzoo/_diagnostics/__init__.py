"""Whether a fit can be trusted. Each file is named for what it checks."""
