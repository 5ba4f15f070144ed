"""No line separates a ring from its centre, but a plane does after the quadratic feature map."""

import matplotlib.pyplot as plt
import numpy as np
from _figure import save

from gpzoo import kernels as k
from gpzoo import machines

rng = np.random.default_rng(0)
outer = np.arange(160) % 2 == 1
radius = np.where(outer, 1.3, 0.1) + rng.uniform(0, 0.7, 160)
angle = rng.uniform(0, 2 * np.pi, 160)
x = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def phi(x):
    return np.column_stack([x[:, 0] ** 2, x[:, 1] ** 2, np.sqrt(2) * x[:, 0] * x[:, 1]])


primal = machines.Perceptron(phi).fit(x, outer)
dual = machines.KernelPerceptron(k.Polynomial(offset=0.0, degree=2)).fit(x, outer)

figure = plt.figure(figsize=(9, 4))
flat, lifted = figure.add_subplot(121), figure.add_subplot(122, projection="3d")
for side, marker in ((~outer, "o"), (outer, "^")):
    flat.plot(*x[side].T, marker, markersize=4)
    lifted.plot(*phi(x[side]).T, marker, markersize=3)

grid = np.stack(np.meshgrid(*[np.linspace(-2.1, 2.1, 80)] * 2), axis=-1)
flat.contour(*grid.T, dual.decision_function(grid.reshape(-1, 2)).reshape(80, 80).T, [0], colors="black")
flat.set(aspect="equal", xlabel="x₁", ylabel="x₂", title="The kernel perceptron with k = (xᵀx′)²")

first, third = np.meshgrid([-1, 2], [-2.8, 2.8])
w = primal.weights_
elevation = np.radians(15)
lifted.plot_surface(first, -(primal.intercept_ + w[0] * first + w[2] * third) / w[1], third, color="grey", alpha=0.4)
# Look almost along the plane, so that the gap shows.
edge_on = np.arctan2(w[1], w[0]) - np.arccos(-w[2] * np.tan(elevation) / np.hypot(w[0], w[1]))
lifted.view_init(elev=np.degrees(elevation), azim=np.degrees(edge_on) + 3)
lifted.set_proj_type("ortho")
lifted.set_aspect("equal")
lifted.locator_params(nbins=4)
lifted.set(xlabel="x₁²", ylabel="x₂²", zlabel="√2 x₁x₂", title="The same boundary is a plane in φ(x)")
save(figure, __file__)
