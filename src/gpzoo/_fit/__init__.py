"""The public `GP`, `fit` and `Fit`, and the saved file."""
