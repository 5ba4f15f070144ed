"""The inner loops that are compiled to machine code, each with a twin in pure JAX."""
