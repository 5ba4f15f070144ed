"""Explicit features, from a function or from a kernel that has finitely many."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gpzoo._core.errors import InputError, listing
from gpzoo._core.parameters import Floats, Registry, bind
from gpzoo._data.inputs import Encoder, as_frame, kind_of, refuse_rows
from gpzoo._runtime.stamps import changed_function
from gpzoo.kernels import Kernel
from gpzoo.kernels._binding import bind_kernel, require_all_used

_PROBES = 32


def feature_map(features: Callable[[Any], Any] | None, x: Any) -> "_FeatureMap":
    """Return a function from rows like x to their features, of shape (n, M)."""
    encoder = Encoder(as_frame(x))
    if isinstance(features, Kernel):
        registry = Registry()
        bound = bind_kernel(features, encoder, registry, 1.0)
        require_all_used(features, encoder)
        if left := [one.name for one in registry.learned if not (one.kind == "amplitude" and one.is_default)]:
            raise InputError(f"A machine learns no kernel parameters. Give numbers for {listing(left)}.")
        return _FeatureMap(encoder, bind(bound, [np.ones(())] * len(registry.learned)))
    if features is not None and not callable(features):
        raise InputError(f"features must be a function or a kernel, not {features!r}.")
    has_text = any(kind_of(column) == "text" for _, column in encoder.frame.items())
    if has_text and features is None:
        raise InputError("x holds text. Give features=, or use KernelPerceptron.")
    encoder.select(list(encoder.frame.columns), has_text, "Perceptron")
    return _FeatureMap(encoder, features)


class _FeatureMap:
    def __init__(self, encoder: Encoder, features: Callable[[Any], Any] | None) -> None:
        self.encoder, self.features = encoder, features
        # A feature map may be any Python, which JAX need not be able to trace, so a change shows only in its values.
        self._probe = encoder.frame.iloc[:: max(1, len(encoder.frame) // _PROBES)]
        self._expected = self._at(self._probe)

    def __call__(self, x: Any) -> Floats:
        found, expected = self._at(self._probe), self._expected
        if found.shape != expected.shape or (abs(found - expected) > 1e-9 * abs(expected).max(axis=0)).any():
            raise changed_function("Perceptron")
        phi = self._at(x)
        refuse_rows(~np.isfinite(phi).all(axis=1), "A feature is missing or infinite", "Mend the feature map.")
        return phi

    def _at(self, x: Any) -> Floats:
        frame = self.encoder.align(x)
        matrix, _ = self.encoder.encode(frame)
        with jax.enable_x64(True):
            if isinstance(self.features, Kernel):
                phi: Any = self.features._features(jnp.asarray(matrix))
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
