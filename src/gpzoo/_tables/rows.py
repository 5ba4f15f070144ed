"""Keep the rows that have every value that a model needs, and account for the others."""

import numpy as np
import pandas as pd

from gpzoo._core.wording import Option, counted, fold_name, listing
from gpzoo._tables.table import Table, as_missing


def fillable_columns(inputs: pd.DataFrame, time: str | None = None) -> list[str]:
    """Return the inputs whose gaps can be filled: not a time, nor a lone input, without which a row says nothing."""
    times = [name for name in inputs if inputs[name].dtype.kind in "Mm" or fold_name(name) == fold_name(time or "")]
    return [name for name in inputs if name not in times] if inputs.shape[1] > 1 else []


def gaps_in(frame: pd.DataFrame) -> str:
    """Return how many values each column lacks, for a message."""
    return listing([f'{count:,} in "{name}"' for name, count in frame.isna().sum().items() if count])


def complete_rows(table: Table, frame: pd.DataFrame, action: str, fillable: list[str], offer: str) -> pd.DataFrame:
    """Return the rows without a missing value. A note counts the others, and starts with the `action` taken on them.

    A row may lack the `fillable` columns, unless the option `fill_missing` is False. The note then ends with the
    `offer`, if filling would have kept some rows.
    """
    for name, column in frame.select_dtypes("float").items():
        if (infinite := np.isinf(column)).any():
            own = table.find(name)
            cell = table.columns[own][infinite.argmax()]
            raise table.bad_cell(own, cell, f"which cannot be fitted. Drop such rows with {as_missing(cell)}")
    hopeless = frame.drop(columns=fillable).isna().any(axis=1).to_numpy()
    dropped = frame.isna().any(axis=1).to_numpy() if table.options.fill_missing is False else hopeless
    offer = f" {offer}" if (dropped & ~hopeless).any() else ""
    if dropped.all():
        remedy = f"Choose other columns with {Option('x')} or {Option('y')}.{offer}"
        raise table.error(f"every row has a missing value ({gaps_in(frame)}). {remedy}")
    if dropped.any():
        lines = listing(np.asarray(table.lines)[dropped].tolist(), 5)
        table.note(
            f"{action} {dropped.sum():,} of {counted(len(frame), 'row')} for a missing value "
            f"({gaps_in(frame[dropped])}), on line{'s' * int(dropped.sum() > 1)} {lines}.{offer}"
        )
    return frame[~dropped].infer_objects()
