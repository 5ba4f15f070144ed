"""Marks by which a test says which warnings about a fit it expects. Any other is an error."""

import pytest


def expects(*beginnings):
    """Allow the warnings that begin with these regular expressions, with or without "Failed check, "."""
    return pytest.mark.filterwarnings(f"ignore:(Failed check, )?({'|'.join(beginnings)}):gpzoo.FitWarning")


short_chains = expects("R-hat", "bulk ESS", "tail ESS", "chains", "effective proposals")
