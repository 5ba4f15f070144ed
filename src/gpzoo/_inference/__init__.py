"""From a model bound to data to its optima and its posterior draws."""
