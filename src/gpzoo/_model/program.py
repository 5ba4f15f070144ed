"""A model that is written as a NumPyro program: its sites, their priors, and the values that it computes from them.

The program is traced once, into a function from the sites' values to all else. So it is never run again, and what it
read from its surroundings stays as it was.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.extend.core import jaxpr_as_fun
from numpyro.distributions import constraints

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.computed import Computed, ProgramTracer
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import Node, show
from gpzoo._core.parameters import DOMAINS, Floats, Learned, draw, in_64_bits
from gpzoo._core.types import AnyArray, PyTree
from gpzoo._runtime.code_hashes import changed_function, digest_of
from gpzoo._runtime.compiling import compiled

_DRAWS = 255
_AT_ONCE = 64


class Outputs(NamedTuple):
    """What a program computes from the values of its sites."""

    log_priors: list[Array]
    priors: list[dist.Distribution | None]
    """Each site's distribution, if it depends on other sites."""
    derived: list[Array]


class _Recorder(ProgramTracer):
    """Gives each site a value, and notes its distribution and every deterministic value."""

    def __init__(self, supply: Callable[[int, tuple[int, ...]], Array]) -> None:
        super().__init__()
        self._supply = supply
        self.priors: dict[str, dist.Distribution] = {}
        self.values: dict[str, Array] = {}

    def process_message(self, message: dict[str, Any]) -> None:
        kind, name = message["type"], message.get("name", "")
        if kind == "plate" and message["args"][1] in (None, message["args"][0]):
            return
        if kind not in ("sample", "deterministic"):
            what = "a plate that subsamples" if kind == "plate" else f"numpyro.{kind}"
            raise InputError(f'The program has {what} ("{name}"). Use only numpyro.sample and numpyro.deterministic.')
        if name in self.values or "/" in name or name in ("f", "chain", "draw"):
            raise InputError(f'The program cannot call a site "{name}": that is used already, or holds a slash.')
        if kind == "sample":
            self.priors[name] = prior = _checked_prior(message)
            message["value"] = self._supply(len(self.priors) - 1, prior.shape())
        self.values[name] = message["value"]


def _checked_prior(message: dict[str, Any]) -> dist.Distribution:
    name, prior = message["name"], message["fn"]
    if message["is_observed"] or message["value"] is not None:
        raise InputError(
            f'The site "{name}" is observed, or is a factor. A program only states priors, and the data are the x and '
            "y of gz.fit. For further observations, put the GP inside your own model with GP.as_numpyro."
        )
    if prior.support is None or prior.support.is_discrete or isinstance(prior, dist.Delta):
        raise InputError(
            f'The site "{name}" is discrete, and every hyperparameter must be continuous. Fit a model for each of its '
            "values, and weigh them with gz.average."
        )
    return prior.expand_by(shape) if (shape := message["kwargs"].get("sample_shape")) else prior


def _depends(prior: dist.Distribution) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(prior))


def _is_computed(leaf: object) -> bool:
    return isinstance(leaf, Computed)


class Program:
    """A traced program. Two are equal if they compute the same.

    Args:
        function: The user's program.
        parts: Takes its result to the kernel, the mean and the likelihood, or refuses that result.

    Attributes:
        result: What the function returned. Each `Computed` in it has its place in `learned`.
        learned: The sites, and then the derived values.
        sites: The number of sites.
    """

    def __init__(self, function: Callable[[], object], parts: Callable[[Any], PyTree]) -> None:
        self.function, self._parts = function, parts
        with jax.enable_x64(True):
            jax.eval_shape(lambda one: self._record(lambda _, shape: jnp.full(shape, one)) and None, 1.0)
            shapes = [jax.ShapeDtypeStruct(one.shape, np.float64) for one in self.learned[: self.sites]]
            trace = jax.make_jaxpr(lambda *values: self._record(lambda i, _: values[i]), return_shape=True)
            self._jaxpr, outputs = trace(*shapes)
            self._structure = jax.tree.structure(outputs)
            # NumPyro lists a distribution's arrays in an order that differs between processes, so those are left out.
            numbers = jax.make_jaxpr(lambda *values: self.run(values)._replace(priors=[]))(*shapes)
        self.digest = digest_of([numbers, [one.name for one in self.learned]])
        self._find_usual_values()

    def _record(self, supply: Callable[[int, tuple[int, ...]], Array]) -> Outputs:
        # What does not depend on a site is worked out at once, and so stays an ordinary number.
        recorder = _Recorder(supply)
        with jax.ensure_compile_time_eval(), recorder:
            self.result = self.function()
            priors = {name: prior if _depends(prior) else in_64_bits(prior) for name, prior in recorder.priors.items()}
        values = {name: recorder.values[name] for name in priors} | recorder.values
        names, arrays = list(values), list(values.values())
        for computed in filter(_is_computed, jax.tree.leaves(self._parts(self.result), is_leaf=_is_computed)):
            if computed.value is not None:
                computed.place = next((i for i, one in enumerate(arrays) if one is computed.value), len(arrays))
                if computed.place == len(arrays):
                    names.append("")
                    arrays.append(computed.value)
                computed.name, computed.value = names[computed.place], None
        self.sites = len(priors)
        pairs = zip(names, arrays, strict=True)
        self.learned = [_learned(name, np.shape(array), priors.get(name)) for name, array in pairs] if priors else []
        return Outputs(
            [prior.log_prob(values[name]).sum() for name, prior in priors.items()],
            [prior if _depends(prior) else None for prior in priors.values()],
            [jnp.asarray(array, float) for array in arrays[self.sites : len(self.learned)]],
        )

    def _find_usual_values(self) -> None:
        rng = np.random.default_rng(0)
        sites = self.drawn([draw(one.prior, rng, _DRAWS) for one in self.learned[: self.sites]], rng)
        draws = [*sites, *self.derived(sites)]
        for learned, values in zip(self.learned, draws, strict=True):
            if np.isnan(values).any():
                what = f'"{learned.name}"' if learned.name else "a parameter of the GP"
                raise InputError(f"Under the program's own priors, {what} is sometimes not a number.")
            if isinstance(learned.prior, Computed):
                learned.prior.draws = values
        for computed in filter(_is_computed, jax.tree.leaves(self._parts(self.result), is_leaf=_is_computed)):
            computed.draws = draws[computed.place]
        for learned, is_read in zip(self.learned, self._read_by_the_model(), strict=False):
            learned.keeps_prior = not is_read

    def _read_by_the_model(self) -> list[bool]:
        """Say of each site whether the GP depends on it, with all the other sites held as they are."""
        jaxpr, leaves = self._jaxpr.jaxpr, jax.tree.leaves(self._parts(self.result), is_leaf=_is_computed)
        variables = [*jaxpr.invars, *jax.tree.unflatten(self._structure, jaxpr.outvars).derived]
        needed = {id(variables[leaf.place]) for leaf in filter(_is_computed, leaves)}
        for step in reversed(jaxpr.eqns):
            if needed.intersection(map(id, step.outvars)):
                needed.update(map(id, step.invars))
        return [id(variable) in needed for variable in jaxpr.invars]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        priors = (f"{one.name} ~ {'…' if one.is_dependent else show(one.prior)}" for one in self.learned[: self.sites])
        return f"<{', '.join(priors)}>"

    def __reduce__(self) -> tuple[Callable[..., "Program"], tuple[object, ...]]:
        return _traced_again, (self.function, self._parts, self.digest)

    @property
    def dependent(self) -> list[int]:
        """The positions of the sites whose priors depend on other sites."""
        return [index for index, learned in enumerate(self.learned) if learned.is_dependent]

    def registered(self) -> list[Learned]:
        """Return a copy of `learned`, for one binding to data to fill in."""
        return [dataclasses.replace(learned) for learned in self.learned]

    def run(self, sites: Sequence[Array]) -> Outputs:
        """Return what it computes from the sites' values, within compiled code."""
        outputs: Outputs = jax.tree.unflatten(self._structure, jaxpr_as_fun(self._jaxpr)(*map(jnp.asarray, sites)))
        return outputs

    def derived(self, sites: Sequence[Floats]) -> list[Floats]:
        """Return the derived values for each of these draws of the sites, which lie along the first axis."""
        return self._for_each(_derived, list(sites)) if len(self.learned) > self.sites else []

    def drawn(self, sites: Sequence[Floats], rng: np.random.Generator) -> list[Floats]:
        """Return these draws of the sites, with each dependent one drawn again from its prior given those before it."""
        if not self.dependent:
            return list(sites)
        return self._for_each(_drawn, [*sites, rng.integers(2**31, size=len(sites[0]))])

    def _for_each(self, function: Callable[..., list[Array]], arrays: list[AnyArray]) -> list[Floats]:
        call, count = compiled(function, _Static(self)), len(arrays[0])
        found = [call([array[block] for array in arrays]) for block in equal_blocks(count, _AT_ONCE)]
        return [np.concatenate(parts)[:count] for parts in zip(*found, strict=True)]


class _Static(Node):
    program: Program


def _derived(static: _Static, sites: list[Array]) -> list[Array]:
    found: list[Array] = jax.vmap(lambda values: static.program.run(values).derived)(sites)
    return found


def _drawn(static: _Static, arrays: list[Array]) -> list[Array]:
    def one(sites: list[Array], seed: Array) -> list[Array]:
        for index in static.program.dependent:
            prior: dist.Distribution = static.program.run(sites).priors[index]
            sites[index] = prior.sample(jax.random.fold_in(jax.random.key(seed), index))
        return sites

    found: list[Array] = jax.vmap(one)(arrays[:-1], arrays[-1])
    return found


def _learned(name: str, shape: tuple[int, ...], prior: dist.Distribution | None) -> Learned:
    domain = dataclasses.replace(DOMAINS["real"], is_bounded_by_prior=True)
    if prior is not None and not _depends(prior):
        return Learned(name, domain, prior, prior, False, None)
    stand_in = Computed(shape)
    if prior is not None and (region := _without_events(prior.support)).event_dim:
        stand_in.support = region
    return Learned(
        name, domain, stand_in, stand_in, False, None, is_derived=prior is None, is_dependent=prior is not None
    )


def _without_events(region: constraints.Constraint) -> constraints.Constraint:
    return _without_events(region.base_constraint) if isinstance(region, constraints.independent) else region


def _traced_again(function: Callable[[], object], parts: Callable[[Any], PyTree], digest: str) -> Program:
    program = Program(function, parts)
    if program.digest != digest:
        raise changed_function("the program")
    return program


def standardising(prior: dist.Distribution) -> tuple[dist.transforms.Transform, Array | float, Array | float]:
    """Return a map from the real line onto the prior's support, and the location and the scale that it has there.

    For the usual families, the value's distance from that location in those units does not depend on the other sites.
    """
    onto = dist.biject_to(_without_events(prior.support))
    while isinstance(prior, dist.Independent | dist.ExpandedDistribution):
        prior = prior.base_dist
    if isinstance(prior, dist.HalfNormal | dist.HalfCauchy | dist.Weibull):
        return onto, jnp.log(prior.scale), 1.0
    if isinstance(prior, dist.Exponential | dist.Gamma | dist.InverseGamma):
        return onto, jnp.log(prior.rate) * (1 if isinstance(prior, dist.InverseGamma) else -1), 1.0
    if isinstance(prior, dist.MultivariateNormal):
        return onto, prior.loc, jnp.linalg.norm(prior.scale_tril, axis=-1)
    if (isinstance(prior, dist.LogNormal) or prior.support is constraints.real) and hasattr(prior, "scale"):
        return onto, getattr(prior, "loc", 0.0), prior.scale
    return onto, 0.0, 1.0
