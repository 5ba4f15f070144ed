"""The public model: a declaration, with methods for the user's convenience."""

from typing import Any

from gpzoo._core.parameters import Floats
from gpzoo._interop.numpyro_model import NumPyroGP
from gpzoo._interop.numpyro_setup import Recipe
from gpzoo._model.declaration import Declaration
from gpzoo._model.model_file import model_file
from gpzoo._posterior.prior import sample_functions


class GP(Declaration):
    """A Gaussian process model: a prior over an unknown function f, and how y is observed given f.

    f ~ GP(mean, kernel) and yᵢ ~ likelihood(f(xᵢ)). A model is immutable and holds no data; `gpzoo.fit` fits it.

    Args:
        kernel: The covariance of f, from `gpzoo.kernels`. It says how smooth f is and what patterns it has.
        likelihood: The distribution of y given f, from `gpzoo.likelihoods`. By default it is Gaussian, with its noise
            learned.
        mean: The prior mean of f: a number, a prior over a constant, or a function from `gpzoo.means`. By default it
            is the mean of the training y under a Gaussian likelihood, and otherwise a learned constant.
        time_unit: The unit of periods and lengthscales on a column of dates or durations: "year" (the default),
            "month", "week", "day", "hour", "minute" or "second".
        transform: With "log", f models log y, and with a `likelihoods.BoxCox` a power of y. Predictions and scores
            stay in the units of y. It needs a Gaussian likelihood. By default y is modelled as it is.
        fill_missing: Whether to fill missing inputs, in training and in prediction: a number with the training median,
            and a label with a level of its own. An indicator of each column's gaps gives the filled rows an offset and
            more noise. By default a missing input is refused, unless x came from `read_xy`.
        keep_copies: Whether rows that are exact copies of others, in y and in the inputs that the model reads, count as
            separate observations. By default a model with anything to learn counts them once, and warns, unless chance
            explains their agreement, as it often does for counts, classes and rounded values.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(amplitude=1.0), gz.likelihoods.Gaussian(noise=1.0), mean=0)
        >>> gz.fit(model, x=[0.0], y=[3.0]).predict([0.0]).mean.round(3).tolist()
        [1.5]
    """

    def to_source(self) -> str:
        """Return the text of a Python file that defines this very model, to edit, and to load with `zoo.model`.

        Each term of the kernel's sum gets a variable, and numbers keep all their digits. A model that holds a function
        or a class of your own is refused, since its source is not known.

        Example:
            >>> import gpzoo as gz
            >>> trend = gz.kernels.Matern(lengthscale=gz.about(50), name="trend")
            >>> print(*gz.GP(trend, transform="log").to_source().splitlines()[-3::2], sep="\\n")
            trend = k.Matern(lengthscale=about(50), name="trend")
            model = gz.GP(trend, lk.Gaussian(), transform="log")
        """
        return model_file(self, "A Gaussian-process model.")

    def sample_prior(self, x: Any, n: int = 1, seed: int = 0) -> Floats:
        """Draw functions from the prior, to see what the model expects before it meets any y.

        Each draw has its own hyperparameters. Default priors take y to have a mean of 0 and an sd of 1.

        Args:
            x: The inputs: an array of shape (points,) or (points, columns), a Series or a DataFrame.
            n: The number of functions, 1 by default.
            seed: The seed of the random numbers, 0 by default.

        Returns:
            An array of shape (n, points), with one function in each row.

        Example:
            >>> import gpzoo as gz
            >>> gz.GP(gz.kernels.Matern(1.0, 1.0)).sample_prior([0.0, 0.5, 1.0], n=2).shape
            (2, 3)
        """
        return sample_functions(self, x, n, seed)

    def as_numpyro(self, x: Any, y: Any, latent: str | None = None, solver: Any = "auto") -> NumPyroGP:
        """Turn the model and its data into an ordinary NumPyro model, for NumPyro's own samplers and tools.

        Call `numpyro.enable_x64()` first. With `latent="mcmc"` the function is the non-centred site `f_white`, and its
        values are the deterministic site `f`. Otherwise it is integrated out, and the density has first derivatives
        only.

        It may be called inside a larger model, whose sampled values may then be its parameters, its x and its y. Those
        are recorded as deterministic sites for `predict`, x and y only up to 10,000 values. Where JAX traces x or y, no
        default can be taken from them, and exact copies of rows all count. A traced x needs the dense solver, features
        or `HilbertSpace`.

        Args:
            x: The training inputs, as for `gpzoo.fit`.
            y: The training targets, one for each row of x.
            latent: How the function is inferred: "exact", "laplace", "ep" or "mcmc". By default it is the first of the
                likelihood's `methods`.
            solver: The solver, as for `gpzoo.fit`. The default, "auto", picks the cheapest exact one.

        Returns:
            A NumPyro model of no arguments, with a sample site for each learned parameter. Its methods `predict` and
            `sample` take the draws of that model, or of a larger one that calls it, to new inputs.

        Example:
            >>> import jax, numpyro, gpzoo as gz
            >>> model = gz.GP(gz.kernels.Constant(1.0))
            >>> with jax.enable_x64(True), numpyro.handlers.trace() as sites, numpyro.handlers.seed(rng_seed=0):
            ...     model.as_numpyro([0.0, 1.0], [1.0, 2.0])()
            >>> list(sites)
            ['noise', 'y']
        """
        return NumPyroGP(Recipe(self, x, y, latent, solver))

    def as_numpyro_prior(self, x: Any, solver: Any = None) -> NumPyroGP:
        """Turn the prior over f into a part of a larger NumPyro model. The likelihood is left out.

        Call `numpyro.enable_x64()` first. Default priors take f to have a mean of 0 and an sd of 1. It may be called
        inside the larger model, whose sampled values may then be its parameters and its x.

        Args:
            x: The inputs at which f is needed.
            solver: `HilbertSpace(m)`, or "features" for a kernel with finitely many, to draw the weights of features,
                at a cost in proportion to the rows. `f` is then a site only up to 10,000 rows. By default f is drawn
                exactly, at the cube of their number.

        Returns:
            A function of no arguments, to call inside a NumPyro model. It samples the parameters of the kernel and the
            mean and the non-centred site `f_white`, and returns f at x. Its methods `predict` and `sample` take the
            larger model's draws to new inputs.

        Example:
            >>> import jax, numpyro, gpzoo as gz
            >>> with jax.enable_x64(True), numpyro.handlers.seed(rng_seed=0):
            ...     f = gz.GP(gz.kernels.Constant(1.0), mean=0).as_numpyro_prior([0.0, 1.0])()
            >>> f.shape
            (2,)
        """
        return NumPyroGP(Recipe(self, x, None, None, solver))
