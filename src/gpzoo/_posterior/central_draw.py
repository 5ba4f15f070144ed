"""The draw nearest the middle of a posterior, at which an approximate solver checks itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from gpzoo._core.nodes import Node, traced
from gpzoo._core.parameters import Floats, bind
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.problem import Problem
from gpzoo._inference.solvers.base import Conditioning
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.compiling import compiled


class _Call(Node):
    function: Callable[..., Any]
    problem: Problem = traced()


def _conditioned(call: _Call, theta: Array, sites: Sites, *arguments: object) -> Any:
    method = call.problem.at(call.problem.layout.values(theta))
    mean, variance = method.given(sites)
    given = Conditioning(method.solver, method.covariance, method.mean, mean - method.mean, variance, method.rows.real)
    return call.function(given, *arguments)


class CentralDraw:
    """The solvers' `Draw`. `problem` is the posterior's own, or one whose kernel knows the levels of new rows."""

    def __init__(self, posterior: Posterior, problem: Problem | None = None) -> None:
        self._posterior, self._problem, theta = posterior, problem or posterior.problem, posterior.theta
        self.index = int((np.abs(theta - np.median(theta, axis=0)) / (theta.std(0) + 1e-300)).sum(1).argmin())
        self.values = posterior.values(self.index)
        self.encoder, self.kernel = posterior.setup.encoder, bind(self._problem.kernel, self.values)

    def evaluate(self, function: Callable[..., Any], *arguments: object) -> Any:
        call = compiled(_conditioned, _Call(function, self._problem))
        return call(self._posterior.theta[self.index], self._posterior.sites(self.index), *arguments)

    def in_row_order(self, values: Floats) -> Floats:
        return self._posterior.setup.in_row_order(values)
