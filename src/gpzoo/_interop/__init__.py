"""A model for NumPyro, and a fit's draws for ArviZ."""
