"""The public model: a declaration, with methods for the user's convenience."""

from collections.abc import Callable
from typing import Any

from gpzoo._core.parameters import Floats
from gpzoo._interop.numpyro_model import joint_model, prior_model
from gpzoo._model.declaration import Declaration
from gpzoo._posterior.prior import sample_functions


class GP(Declaration):
    """A Gaussian process f with this kernel and mean, observed through this likelihood.

    `mean` is a number, a prior, or one of `gpzoo.means`. Left out, it is the training mean for a Gaussian likelihood
    and otherwise a learned intercept. On a date column, periods and lengthscales are in `time_unit`. `transform="log"`
    models log y, and predicts and scores in the units of y.
    """

    def sample_prior(self, x: Any, n: int = 1, seed: int = 0) -> Floats:
        """`n` joint draws of the function at x, as rows. Without a y, default priors take its scale to be 1."""
        return sample_functions(self, x, n, seed)

    def as_numpyro(self, x: Any, y: Any, latent: str | None = None, solver: Any = "auto") -> Callable[[], None]:
        """An ordinary NumPyro model of no arguments, with a sample site for each learned parameter.

        Under `latent="mcmc"` the function is the non-centred site `f_white`, with its values in the deterministic `f`.
        Otherwise it is integrated out, and the density has first derivatives only.
        """
        return joint_model(self, x, y, latent, solver)

    def as_numpyro_prior(self, x: Any) -> Callable[[], Any]:
        """A part for a larger NumPyro model: it samples the kernel's and the mean's parameters, and returns f at x."""
        return prior_model(self, x)
