"""Explicit features, from a function or from a kernel that has finitely many."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Inputs
from gpzoo._data.frames import holds_text
from gpzoo._data.inputs import Encoder, as_frame, refuse_rows
from gpzoo._runtime.code_hashes import changed_function
from gpzoo.kernels import Kernel
from gpzoo.kernels._evaluation import on_columns

_PROBES = 32


class FeatureMap:
    """A function from rows like x to their features, of shape (n, M)."""

    def __init__(self, features: Callable[[Inputs], ArrayLike] | None, x: Inputs) -> None:
        self.encoder = encoder = Encoder(as_frame(x))
        if isinstance(features, Kernel):
            features = on_columns(features, encoder)._tabulate(encoder.levels)
        else:
            if features is not None and not callable(features):
                raise InputError(f"features must be a function or a kernel, not {features!r}.")
            has_text = any(holds_text(column) for _, column in encoder.frame.items())
            if has_text and features is None:
                raise InputError("x holds text. Give features=, or use KernelPerceptron.")
            encoder.select(list(encoder.frame.columns), has_text, "Perceptron")
        self.features = features
        # A feature map may be any Python, which JAX need not be able to trace, so a change shows only in its values.
        self._probe = encoder.frame.iloc[:: max(1, len(encoder.frame) // _PROBES)]
        self._expected = self._at(self._probe)

    def __call__(self, x: Inputs) -> Floats:
        found, expected = self._at(self._probe), self._expected
        if found.shape != expected.shape or (abs(found - expected) > 1e-9 * abs(expected).max(axis=0)).any():
            raise changed_function("Perceptron")
        phi = self._at(x)
        refuse_rows(~np.isfinite(phi).all(axis=1), "A feature is missing or infinite", "Mend the feature map.")
        return phi

    def _at(self, x: Inputs) -> Floats:
        frame = self.encoder.align(x)
        matrix, _ = self.encoder.encode(frame)
        with jax.enable_x64(True):
            if isinstance(self.features, Kernel):
                phi: ArrayLike | None = self.features._features(jnp.asarray(matrix))
                if phi is None:
                    raise InputError("This kernel has no finite feature map. Use KernelPerceptron.")
            elif self.features is None:
                phi = matrix
            elif self.encoder.levels:
                frame = frame[self.encoder.frame.columns]
                phi = self.features(frame.iloc[:, 0].tolist() if frame.shape[1] == 1 else frame)
            else:
                phi = self.features(matrix)
        phi = np.asarray(phi, dtype=np.float64)
        if phi.ndim != 2 or len(phi) != len(frame):
            raise InputError(f"features must give an array of shape ({len(frame)}, M), and gave {phi.shape}.")
        return np.array(phi)
