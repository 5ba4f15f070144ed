"""A model of built-in parts as the text of a Python file. Users' text enters it only as literals and comments."""

import dataclasses
import inspect
import itertools
import keyword
import math
import re
import textwrap
from collections.abc import Mapping, Sequence

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from gpzoo import bases, kernels, likelihoods, means
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import arguments, fields
from gpzoo._model.declaration import Declaration
from gpzoo.kernels import Kernel, Product, Sum

_OWN_MODULES = {"k": kernels, "lk": likelihoods, "gz.means": means, "gz.bases": bases}
_NUMPYRO_MODULES = {"dist": dist, "dist.transforms": dist.transforms, "dist.constraints": dist.constraints}
_IMPORTS = {
    "np": "import numpy as np",
    "dist": "import numpyro.distributions as dist",
    "pd": "import pandas as pd",
    "gz": "import gpzoo as gz",
    "about": "from gpzoo import about",
    "k": "from gpzoo import kernels as k",
    "lk": "from gpzoo import likelihoods as lk",
}
_LONGEST = 108
"""A longer expression is broken over lines. With its indent or its variable, a line then stays near 120 characters."""


def model_file(model: Declaration, title: str, comments: Sequence[str] = (), remarks: Sequence[str] = ()) -> str:
    """Return a file that defines `model`, with a variable for each term of its kernel.

    Args:
        model: The model to print.
        title: The file's docstring.
        comments: A comment for each term, or none.
        remarks: Comments on the whole model.
    """
    if model._program():
        raise InputError("This model is a program, whose source is your own function.")
    printer = _Printer()
    terms = _operands(model.kernel, Sum) or [model.kernel]
    taken = {*_IMPORTS, *keyword.kwlist, "float", "model"}
    variables = [fresh_name(_variable(term), taken) for term in terms]
    blocks = [
        f"{_comment(comment)}{variable} = {printer.source(term)}"
        for variable, term, comment in itertools.zip_longest(variables, terms, comments, fillvalue="")
    ]
    options = printer.keywords({n: v for n, v in arguments(model).items() if n not in ("kernel", "likelihood")})
    whole = _enclosed("gz.GP(", [_joined(variables, "+"), printer.source(model.likelihood), *options], ")")
    blocks.append(f"{''.join(map(_comment, remarks))}model = {whole}")
    imports = "\n".join(line for name, line in _IMPORTS.items() if name in printer.imported)
    return "\n\n".join([f'"""{title}"""', imports, *blocks]) + "\n"


def slug(text: str) -> str:
    """Return text as lower-case ASCII letters and digits, with underscores between the words."""
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def fresh_name(wanted: str, taken: set[str]) -> str:
    """Return the wanted name, numbered if it is among those that are `taken`, and add it to them."""
    numbered = (f"{wanted}_{number}" for number in itertools.count(2))
    name = next(name for name in itertools.chain([wanted], numbered) if name not in taken)
    taken.add(name)
    return name


def numpyro_arguments(value: object) -> dict[str, object]:
    """Return the arguments that made a distribution, transform or constraint of NumPyro's, from its attributes."""
    names = [name for name in inspect.signature(type(value)).parameters if name != "validate_args"]
    if isinstance(value, dist.MultivariateNormal | dist.Wishart):  # These take just one form of their matrix.
        names = [name for name in names if name in ("loc", "concentration", "scale_tril")]
    return {name: getattr(value, "base_dist" if name == "base_distribution" else name) for name in names}


class _Printer:
    """Writes values as Python, and notes which of the file's imports they need."""

    def __init__(self) -> None:
        self.imported = {"gz"}

    def source(self, value: object) -> str:
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            value = np.asarray(value).tolist()
        match value:
            case str():
                return repr(value) if '"' in value else f'"{repr(value)[1:-1]}"'
            case float() if not math.isfinite(value):
                return f'float("{value}")'
            case None | int() | float():
                return repr(value)
            case list() | tuple():
                return _enclosed("[", [self.source(item) for item in value], "]")
            case dict():
                return _enclosed("{", [f"{self.source(key)}: {self.source(item)}" for key, item in value.items()], "}")
            case pd.DataFrame():
                labels = self.keywords({"index": list(value.index), "columns": list(value.columns)})
                return self._call("pd.DataFrame", [self.source(value.to_numpy()), *labels])
            case Kernel() if terms := _operands(value, Sum):
                return _joined([self.source(term) for term in terms], "+")
            case Kernel() if factors := _operands(value, Product):
                return _joined([self._factor(factor) for factor in factors], "*")
            case dist.Distribution() | dist.transforms.Transform() | dist.constraints.Constraint():
                return self._about(value) or self._numpyro(value)
        return self._part(value)

    def keywords(self, given: dict[str, object]) -> list[str]:
        return [f"{name}={self.source(value)}" for name, value in given.items()]

    def _call(self, name: str, items: list[str]) -> str:
        self.imported.add(name.partition(".")[0])
        return _enclosed(f"{name}(", items, ")")

    def _factor(self, kernel: Kernel) -> str:
        source = self.source(kernel)
        return f"({source})" if _operands(kernel, Sum) and "\n" not in source else source

    def _part(self, part: object) -> str:
        """Write a kernel, likelihood, mean or basis. Its required arguments go by position."""
        name = _public_name(type(part), _OWN_MODULES)
        if name is None:
            raise _unprintable(part)
        given = arguments(part)
        required = [field.name for field in fields(part) if field.init and field.default is dataclasses.MISSING]
        return self._call(name, [self.source(given.pop(argument)) for argument in required] + self.keywords(given))

    def _about(self, prior: object) -> str | None:
        """Write a log-normal prior as `about`, if a round median gives exactly that prior."""
        if not isinstance(prior, dist.LogNormal) or type(prior) is not dist.LogNormal or prior.shape():
            return None
        median, spread = f"{np.exp(float(prior.loc)):.12g}", float(prior.scale)
        if np.log(float(median)) != float(prior.loc):
            return None
        return self._call("about", [median] if spread == 1 else [median, repr(spread)])

    def _numpyro(self, value: object) -> str:
        if name := _public_name(value, _NUMPYRO_MODULES):  # Constraints such as `positive` are objects, not classes.
            return name
        name = _public_name(type(value), _NUMPYRO_MODULES)
        if name is None:
            raise _unprintable(value)
        try:
            given = numpyro_arguments(value)
        except AttributeError:
            raise _unprintable(value) from None
        return self._call(name, [f"{key}={self._numpyro_argument(item)}" for key, item in given.items()])

    def _numpyro_argument(self, value: object) -> str:
        """NumPyro takes its shapes as tuples and its vectors as arrays, and neither as lists."""
        if isinstance(value, tuple):
            return repr(value)
        if isinstance(value, np.ndarray | jax.Array) and value.ndim:
            return self._call("np.array", [self.source(value)])
        return self.source(value)


def _public_name(value: object, modules: Mapping[str, object]) -> str | None:
    """Return the name under which one of these modules offers this very object, if one does."""
    names = (
        f"{prefix}.{name}" for prefix, module in modules.items() for name, item in vars(module).items() if item is value
    )
    return next(names, None)


def _unprintable(part: object) -> InputError:
    name = getattr(part, "__qualname__", type(part).__qualname__)
    return InputError(
        f'The model holds "{name}", which is not a built-in part, so its source is not known. Keep the file that '
        "defines the model, or put a built-in part in its place."
    )


def _operands(kernel: Kernel, rule: type[Kernel]) -> Sequence[Kernel]:
    """Return the parts of a sum or product that its operator would build exactly, or else none."""

    def is_bare(part: Kernel) -> bool:
        return type(part) is rule and part.name is None and part.columns is None

    parts = kernel._children()
    return parts if is_bare(kernel) and len(parts) > 1 and not any(map(is_bare, parts)) else ()


def _variable(term: Kernel) -> str:
    name = slug(next((part.name for part in term._walk() if part.name), type(term).__name__))
    return name if name.isidentifier() else slug(f"term {name}")


def _fits(line: str) -> bool:
    return "\n" not in line and len(line) <= _LONGEST


def _joined(operands: list[str], operator: str) -> str:
    line = f" {operator} ".join(operands)
    return line if _fits(line) else "(\n" + textwrap.indent(f"\n{operator} ".join(operands), "    ") + "\n)"


def _enclosed(opening: str, items: list[str], closing: str) -> str:
    """Put items between brackets: on one line if they fit, or else on as few as hold them."""
    if _fits(line := f"{opening}{', '.join(items)}{closing}"):
        return line
    lines: list[str] = []
    for item in items:
        if lines and _fits(f"{lines[-1]} {item},"):
            lines[-1] += f" {item},"
        else:
            lines.append(f"{item},")
    return "\n".join([opening, textwrap.indent("\n".join(lines), "    "), closing])


def _comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable, 118))
