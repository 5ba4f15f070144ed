"""A fitted model as a mixture over draws, and the predictions that it makes."""
