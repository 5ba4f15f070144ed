"""A small data set, its GP in closed form, and a way to read back what a plot drew."""

import numpy as np

X = np.linspace(-5, 5, 15)
Y = 0.2 * X + 0.55 * np.sin(2 * X) + 0.2 * np.random.default_rng(0).normal(size=15)


def gram(a, b, lengthscale=1.0):
    return np.exp(-0.5 * (np.subtract.outer(a, b) / lengthscale) ** 2)


def conditioned(at, x=X, y=Y, noise=0.2, lengthscale=1.0):
    weights = np.linalg.solve(gram(x, x, lengthscale) + noise**2 * np.eye(len(x)), gram(x, at, lengthscale))
    return weights.T @ y, gram(at, at, lengthscale) - gram(at, x, lengthscale) @ weights


def left_out(noise=0.2, lengthscale=1.0):
    each = [conditioned(X[[i]], np.delete(X, i), np.delete(Y, i), noise, lengthscale) for i in range(len(X))]
    return np.array([mean.item() for mean, _ in each]), np.sqrt([variance.item() + noise**2 for _, variance in each])


def drawn(ax, label):
    return next((artist for artist in [*ax.lines, *ax.collections] if artist.get_label() == label), None)
