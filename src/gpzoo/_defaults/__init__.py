"""From a table to a sound default model: first what each column is, and then the terms, as objects."""

from gpzoo._defaults.likelihood import is_discrete
from gpzoo._defaults.series import suggest_for_series
from gpzoo._defaults.suggestion import Suggestion
from gpzoo._defaults.table import suggest, table_model, time_column, used_columns

__all__ = ["Suggestion", "is_discrete", "suggest", "suggest_for_series", "table_model", "time_column", "used_columns"]
