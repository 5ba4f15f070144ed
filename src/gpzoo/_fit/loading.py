"""`gz.load`: from a file to the fit, or the average of fits, that it holds."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpzoo._core.errors import InputError
from gpzoo._fit.average import Average
from gpzoo._fit.program import Model, as_model
from gpzoo._fit.result import Fit
from gpzoo._fit.scales import LOG_GROUP, TwoScales

if TYPE_CHECKING:
    import xarray as xr


def load(path: str | os.PathLike[str], model: Model | Mapping[str, Model] | None = None) -> Any:
    """Open a saved fit, or a saved average of fits. No stored code is run.

    Args:
        path: A file that `Fit.save` or `gpzoo fit` wrote, in this or any earlier version.
        model: The model that was fitted. It is needed only if it is a program, or holds a function or a class of your
            own. For an average, give such models by name.

    Returns:
        The `Fit`, or the average.

    Example:
        >>> import gpzoo as gz, pathlib, tempfile
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(1.0), mean=0.0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gz.fit(model, [0.0], [2.0]).save(pathlib.Path(folder, "fit.nc"))
        ...     gz.load(pathlib.Path(folder, "fit.nc")).y.tolist()
        [2.0]
    """
    from gpzoo._fit.storage import members, read, restore  # A fit that is never saved need not wait for xarray.

    def restored(tree: "xr.DataTree", model: Model | None) -> Fit:
        if LOG_GROUP not in tree.children:
            return Fit(*restore(tree, model and as_model(model), path))
        return TwoScales(restored(tree.drop_nodes(LOG_GROUP), model), restored(tree.children[LOG_GROUP], None))

    tree = read(path)
    if (parts := members(tree)) is None:
        if isinstance(model, Mapping):
            raise InputError(f"{path} holds one fit, so it needs one model, not models by name.")
        return restored(tree, model)
    if model is not None and not isinstance(model, Mapping):
        raise InputError(f"{path} holds an average. Pass its models by name, in a dict with keys from {list(parts)}.")
    return Average({name: restored(part, (model or {}).get(name)) for name, part in parts.items()})
