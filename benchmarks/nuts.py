"""NumPyro's NUTS, one transition at a time, so that it can be stopped by the clock and its gradients counted."""

import math
import time

import numpy as np


def chain(model, names, *, warmup, draws, seed, patience=math.inf, **options):
    """One chain's unconstrained draws of `names`. Past `patience` seconds it stops, once it has 10 draws."""
    import jax
    from numpyro.infer import NUTS

    start = time.perf_counter()
    kernel = NUTS(model, **options)
    state = kernel.init(jax.random.key(seed), warmup, model_args=(), model_kwargs={})
    advance = jax.jit(lambda state: kernel.sample(state, (), {}))
    points, gradients, clock = [], [], []
    for step in range(warmup + draws):
        state = advance(state)
        points.append([float(state.z[name]) for name in names])
        gradients.append(int(state.num_steps))
        clock.append(time.perf_counter() - start)
        if clock[-1] > patience and step >= warmup + 9:
            break
    return {
        "seconds": clock[-1],
        "warmup_seconds": clock[warmup - 1],
        "warmup_gradients": sum(gradients[:warmup]),
        "gradients": sum(gradients[warmup:]),
        "draws": np.array(points[warmup:]),
    }
