"""From the draws of a NumPyro model that holds a GP to that GP's posterior, which predicts as any fit does."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.computed import Computed
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, Learned
from gpzoo._core.types import AnyArray
from gpzoo._core.wording import listing
from gpzoo._inference.latent.base import Method, Sites
from gpzoo._inference.latent.whitening import prior_root
from gpzoo._inference.problem import Problem
from gpzoo._inference.setup import Setup
from gpzoo._inference.solvers.base import Predictor, inner, prior
from gpzoo._inference.solvers.features import FeatureCovariance
from gpzoo._interop.numpyro_setup import MOST_RECORDED, Recipe, X, Y, as_rows, recorded
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Kernel

WHITE, FUNCTION = "f_white", "f"


def site_name(parameter: Learned) -> str:
    """Return the name of a parameter's site. A computed one keeps clear of a user's own name, such as "noise"."""
    is_supplied = isinstance(parameter.prior, Computed) and not parameter.is_dependent
    return f"gp.{parameter.name}" if is_supplied and "." not in parameter.name else parameter.name


def _root(problem: Problem, values: list[Array], has_weights: bool, differentiable: bool) -> tuple[Array, Array, Array]:
    method = problem.at(values)
    if has_weights:
        assert method.covariance.root is not None
        return method.mean, method.covariance.root, jnp.zeros(())
    return method.mean, *prior_root(method.kernel, method.rows.x, method.rows.real, differentiable)


def function_from(
    problem: Problem, values: list[Array], white: Array, has_weights: bool = False, differentiable: bool = False
) -> tuple[Array, Array]:
    """Return the function at the training rows from its standard normal site, and the jitter that it needed."""
    mean, root, jitter = _root(problem, values, has_weights, differentiable)
    return mean + root @ white, jitter


def white_shape(setup: Setup, has_weights: bool) -> tuple[int, ...]:
    """Return the shape of that site."""
    if not has_weights:
        return (setup.n, setup.functions)[: 1 + (setup.functions > 1)]
    values = [jax.ShapeDtypeStruct(parameter.shape, np.float64) for parameter in setup.learned]
    with jax.enable_x64(True):
        root = jax.eval_shape(functools.partial(_root, has_weights=True, differentiable=False), setup.problem, values)
    return tuple(root[1].shape[1:])


def _functions(problem: Problem, values: list[Array], white: Array) -> tuple[Array, Array]:
    found: tuple[Array, Array] = jax.lax.map(lambda draw: function_from(problem, *draw), (values, white))
    return found


class _GivenWeights(Method):
    """The process given one draw of its features' weights, which are kept in the place of the sites' means."""

    iterates = False

    def predictor(self, sites: Sites) -> Predictor:
        covariance = self.covariance
        assert isinstance(covariance, FeatureCovariance)

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            phi = covariance.basis(kernel, new).T
            spanned = inner(phi, phi, joint)
            return sites.mean @ phi, 0 * spanned if covariance.complete else prior(kernel, new, joint) - spanned

        return predict


class _Weights(Posterior):
    def __init__(self, setup: Setup, theta: Floats, weights: Floats) -> None:
        # An approximation's usual checks need observations, so this setup passes for an exact one.
        super().__init__(dataclasses.replace(setup, asked="features"), theta, setup.start, Sites(weights, 0 * weights))
        self.problem = self.problem._evolve(method=_GivenWeights)

    def _first_sites(self, draw: int) -> Sites:
        assert self.functions
        return Sites(self.functions.mean[draw], np.zeros(1))


def _prefix(samples: Mapping[str, Any], names: list[str], scope: str | None) -> str:
    """What `numpyro.handlers.scope` has put before the names of this GP's sites."""
    prefixes = [key.removesuffix(names[0]) for key in samples if key.endswith(names[0])]
    found = {
        prefix[:-1]: prefix
        for prefix in prefixes
        if not prefix[-1:].isalnum() and all(prefix + name in samples for name in names)
    }
    if scope is not None and (asked := [prefix for own, prefix in found.items() if scope in (own, prefix)]):
        return asked[0]
    if scope is None and len(found) == 1:
        return next(iter(found.values()))
    if found:
        choices = listing([f'scope="{own}"' for own in found])
        raise InputError(f"Say which sites are this GP's. The draws have its names under {choices}.")
    raise InputError(
        f"The draws lack some of this GP's sites, {listing(names, 30)}. They hold {listing(list(samples), 30)}. Pass "
        "those of the whole model, and add the values of any sites that you conditioned on."
    )


def _sites(
    samples: Mapping[str, Any], setup: Setup, white: tuple[int, ...] | None, scope: str | None
) -> tuple[str, dict[str, tuple[int, ...]]]:
    """Return the prefix of this GP's sites, and the shape of each."""
    shapes = {site_name(parameter): parameter.shape for parameter in setup.free if parameter.name not in (X, Y)}
    shapes |= {WHITE: white} if white else {}
    computed = [name for name in (Y, X) if any(key.endswith(name) for key in samples)]
    return _prefix(samples, list(shapes) or computed, scope) if shapes or computed else "", shapes


def _differs(name: str, given: AnyArray, draws: AnyArray) -> bool:
    """Say whether the draws hold other values of x or y than these, which may come from any run of the model."""
    if not isinstance(given, jax.core.Tracer):
        own = recorded(np.asarray(given, float))
        if np.allclose(draws, own, rtol=1e-11, atol=0):
            return False
    if np.size(given) > MOST_RECORDED:
        raise InputError(
            f"The model computes {name.removeprefix('gp.')}, and beyond {MOST_RECORDED:,} values the draws do not "
            "record it. To predict, make the GP again with one draw's values."
        )
    return True


def posterior_from(recipe: Recipe, setup: Setup, samples: Any, scope: str | None) -> tuple[Posterior, tuple[int, ...]]:
    """Return the posterior that these draws stand for, and the shape of their leading axes, such as (chains, draws)."""
    samples = samples.get_samples() if hasattr(samples, "get_samples") else samples
    if not isinstance(samples, Mapping):
        raise InputError(f"The draws must be a dict by site, as from mcmc.get_samples(), not {type(samples).__name__}.")
    has_function = recipe.y is None or setup.samples_function
    prefix, shapes = _sites(samples, setup, white_shape(setup, recipe.has_weights) if has_function else None, scope)
    data = {name: given for name, given in {X: recipe.x, Y: recipe.y}.items() if prefix + name in samples}
    computed = [name for name, given in data.items() if _differs(name, given, samples[prefix + name])]
    shapes |= {name: np.shape(data[name]) for name in computed}
    given, leading = _checked(samples, prefix, shapes)
    count = math.prod(leading)
    if computed:
        setup = recipe._replace(x=given[X].mean(0) if X in given else recipe.x).set_up(computed)
        given |= {name: np.array([as_rows(setup, name, one) for one in given[name]]) for name in computed}
    theta = setup.from_named({parameter.name: given[site_name(parameter)] for parameter in setup.free}, (count,))
    if recipe.has_weights:
        return _Weights(setup, theta, given[WHITE]), leading
    if not has_function:
        start = Posterior(setup, theta, setup.start).inspect([0], lambda found: found.sites)
        return Posterior(setup, theta, Sites(*(part[0] for part in start))), leading
    functions = Sites(*compiled(_functions, setup.problem)(setup.layout.values(theta), given[WHITE]))
    _require_same_function(functions.mean, samples.get(prefix + FUNCTION), prefix)
    return Posterior(setup, theta, setup.start, functions), leading


def _checked(
    samples: Mapping[str, Any], prefix: str, shapes: dict[str, tuple[int, ...]]
) -> tuple[dict[str, Floats], tuple[int, ...]]:
    """Return the draws of these sites along one first axis, and the leading axes that they came with."""
    given = {name: np.asarray(samples[prefix + name], float) for name in shapes}
    # With nothing of its own to learn, the GP is the same in each of the other sites' draws.
    leading = next((np.shape(value)[:1] for value in samples.values()), ())
    for index, (name, value) in enumerate(given.items()):
        leading = leading if index else value.shape[: max(value.ndim - len(shapes[name]), 0)]
        if value.shape != leading + shapes[name] or not value.size or not np.isfinite(value).all():
            raise InputError(
                f'"{prefix}{name}" has shape {value.shape}, where finite draws of shape {leading + shapes[name]} were '
                "expected. Pass the draws of a model that holds this very GP."
            )
    return {name: value.reshape(-1, *shapes[name]) for name, value in given.items()}, leading


def _require_same_function(ours: Floats, theirs: Any, prefix: str) -> None:
    """Two GPs can have the same names and shapes, but not the same values."""
    if theirs is None or np.size(theirs) != ours.size:
        return
    if np.median(np.abs(np.reshape(theirs, ours.shape) - ours)) > 0.01 * ours.std():
        raise InputError(
            f'"{prefix}{FUNCTION}" is not what this GP makes of the other sites, so these draws are of another GP, or '
            "of other inputs. Check scope=."
        )
