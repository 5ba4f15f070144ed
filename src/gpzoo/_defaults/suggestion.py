"""A chosen model, with its reasons and its source."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpzoo._core.errors import InputError
from gpzoo._core.types import Inputs, Targets
from gpzoo._core.wording import Option
from gpzoo._fit.cost import estimate_seconds
from gpzoo._fit.gp import GP
from gpzoo._fit.program import as_model
from gpzoo._fit.result import Fit, announced
from gpzoo._fit.scales import fit_scales, noted
from gpzoo._fit.settings import Settings, check_settings
from gpzoo._runtime.editable import write_editable
from gpzoo.kernels import TableMatern

_PATIENCE, _PATIENCE_FOR_A_TABLE = 300, 60
"""In seconds of one core. On a table full Bayes gains little over MAP (docs/findings.md)."""
_SAMPLER_ONLY = ("sampler", "chains", "draws", "warmup", "target_accept")


@dataclass(frozen=True)
class Suggestion:
    """The model that `suggest` chose, with its reasons and its source.

    Attributes:
        model: The model, ready for `fit`.
        source: The text of a Python file that defines `model`, with the reasons as comments.
        reasons: A sentence or two for each choice, with the option that reverses it where there is one.
        log_model: The same terms for log y, with priors for that scale, where the data leave it in doubt whether to
            take logs. Otherwise it is None.

    Example:
        >>> import gpzoo as gz
        >>> gz.suggest([1.0, 2.0, 4.0], [0.3, 0.9, 0.4]).source.splitlines()[-1]
        'model = gz.GP(linear + smooth, lk.Gaussian())'
    """

    model: GP
    source: str
    reasons: tuple[str, ...]
    log_model: GP | None = None

    def __str__(self) -> str:
        return "\n  ".join(["The model, chosen from the data:", *self.reasons])

    def choose_hyper(self, x: Inputs, y: Targets, **settings: Any) -> str:
        """Return the `hyper` that `fit` would use: "bayes" if that should take under five minutes, and else "map".

        For the default model of a table the limit is one minute.

        Args:
            x: The inputs, as for `gz.fit`.
            y: The observations.
            **settings: The other arguments of `gz.fit`. A `hyper` among them stands, and a setting of the sampler asks
                for "bayes".
        """
        if not settings.keys().isdisjoint(("hyper", *_SAMPLER_ONLY)):
            return str(settings.get("hyper", "bayes"))
        is_table = any(isinstance(part, TableMatern) for part in as_model(self.model).kernel._walk())
        patience = _PATIENCE_FOR_A_TABLE if is_table else _PATIENCE
        try:
            return "bayes" if estimate_seconds(self.model, x, y, **settings) <= patience else "map"
        except InputError:  # It may want too much memory. Any other fault comes again in the fit.
            return "map"

    def fit(self, x: Inputs, y: Targets, **settings: Any) -> Fit:
        """Fit the model, as `gpzoo fit` does. If there is a `log_model`, predictions average the two by evidence.

        If only one of the two fits passes its checks, the result is that one alone, with a note that says so.

        Args:
            x: The inputs, as for `gz.fit`.
            y: The observations.
            **settings: The other arguments of `gz.fit`. By default `hyper` is that of `choose_hyper`.
        """
        check_settings(self.model, **settings)
        hyper = self.choose_hyper(x, y, **settings)
        fit = fit_scales(self.model, self.log_model, x, y, replace(Settings(**settings), hyper=hyper))
        if hyper == "map" and "hyper" not in settings:
            fit = noted(fit, f"Full Bayes would be slow here, so this is MAP. For it, give {Option('hyper', 'bayes')}.")
        return announced(fit)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the source to a file that you can edit, and then load with `zoo.model`.

        Args:
            path: The name for the file. If a file of that name is your own, or you have edited it, it is left alone
                and a number is added to the name.

        Returns:
            The path that was written.
        """
        return write_editable(Path(path), self.source)
