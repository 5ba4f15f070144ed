"""The default model of a forecast: a Gaussian process with shocks, in state-space form, and its inference."""
