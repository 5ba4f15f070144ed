"""What every other layer is built from: errors, checks, immutable nodes, parameters and priors."""
