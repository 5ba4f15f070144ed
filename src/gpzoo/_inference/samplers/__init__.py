"""Inference for the hyperparameters: optimising them, or sampling them."""
