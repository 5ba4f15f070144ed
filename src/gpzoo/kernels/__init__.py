"""Covariance functions, and the rules that build valid ones from others."""

from gpzoo._core.parameters import Parameter, parameter
from gpzoo.kernels._algebra import Exp, Modulated, PolynomialOf
from gpzoo.kernels._base import Constant, Kernel, Product, Scaled, Sum
from gpzoo.kernels._change_point import ChangePoint
from gpzoo.kernels._coregion import Coregion
from gpzoo.kernels._discrete import Categorical, Precomputed, Spectrum, Substring
from gpzoo.kernels._inner_product import Features, Linear, Polynomial
from gpzoo.kernels._mercer import check_mercer
from gpzoo.kernels._stationary import (
    GammaExponential,
    Matern,
    Periodic,
    Radial,
    RationalQuadratic,
    SquaredExponential,
    White,
)
from gpzoo.kernels._table import Mondrian, TableLinear, TableMatern
from gpzoo.kernels._waves import Cosine, Oscillator

__all__ = [
    "Categorical",
    "ChangePoint",
    "Constant",
    "Coregion",
    "Cosine",
    "Exp",
    "Features",
    "GammaExponential",
    "Kernel",
    "Linear",
    "Matern",
    "Modulated",
    "Mondrian",
    "Oscillator",
    "Parameter",
    "Periodic",
    "Polynomial",
    "PolynomialOf",
    "Precomputed",
    "Product",
    "Radial",
    "RationalQuadratic",
    "Scaled",
    "Spectrum",
    "SquaredExponential",
    "Substring",
    "Sum",
    "TableLinear",
    "TableMatern",
    "White",
    "check_mercer",
    "parameter",
]
