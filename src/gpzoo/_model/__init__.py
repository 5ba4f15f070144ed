"""A model as the user declares it, and that declaration bound to data."""
