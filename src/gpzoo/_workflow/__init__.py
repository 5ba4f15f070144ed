"""What surrounds a fit: reading tables, choosing a default model, studies and their reports."""
