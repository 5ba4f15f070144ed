"""What there is to say about a panel's series, gathered so that each message is given once."""

import warnings
from collections import defaultdict

from gpzoo._core.errors import FitWarning, InputError, InputNote
from gpzoo._core.wording import listing
from gpzoo._forecast.panel import Panel
from gpzoo._forecast.recipe import Result

_MOST_MESSAGES = 10


class Messages:
    """The notes and the warnings of a forecast, each with the numbers of the series that it is about."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._notes, self._warnings = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        self._refusal, self._any_fitted = "", False

    def add(self, number: int, result: Result) -> Result:
        """Take in what a series' result says, and return that result."""
        for note in result.notes:
            self._notes[note].append(number)
        if result.fallback:
            instead = (
                "The forecast is its last value." if len(self._panel.values(number)) else "Its forecast is left empty."
            )
            self._warnings[f"No model was fitted, since {result.fallback}. {instead}"].append(number)
        for doubt in result.doubts[:1]:
            self._warnings[doubt].append(number)
        if result.refused and not self._refusal:
            self._refusal = f"The model suits no series. For {self._panel.name(number)}, {result.fallback}."
        self._any_fitted |= not result.fallback
        return result

    def give(self, model_is_given: bool, notes: bool = True) -> None:
        """Issue the messages, as from the caller of the public function that calls this one."""
        if model_is_given and self._refusal and not self._any_fitted:
            raise InputError(self._refusal)
        shown = self._worded(self._notes) if notes else []
        if len(self._panel) > 1 and len(shown) > 2 * _MOST_MESSAGES:
            shown[2 * _MOST_MESSAGES :] = [f"{len(shown) - 2 * _MOST_MESSAGES:,} notes on fewer series are left out."]
        for note in shown:
            warnings.warn(note, InputNote, stacklevel=3)
        shown = self._worded(self._warnings)
        if len(shown) > _MOST_MESSAGES:
            count = len({number for numbers in self._warnings.values() for number in numbers})
            shown[_MOST_MESSAGES:] = [f'In all, {count:,} series are not to be trusted. See the column "trusted".']
        for warning in shown:
            warnings.warn(warning, FitWarning, stacklevel=3)

    def _worded(self, about: dict[str, list[int]]) -> list[str]:
        if len(self._panel) == 1:
            return list(about)
        found = []
        for message, numbers in sorted(about.items(), key=lambda item: -len(item[1])):
            numbers = sorted(set(numbers))
            names = [self._panel.name(number).removeprefix("series ") for number in numbers[:5]]
            found.append(f"Series {listing(names + numbers[5:], 5)}: {message}")
        return found
