"""A Gaussian likelihood: the sites are the data."""

from jax import Array

from gpzoo._inference.latent.base import Inference, Method, Sites
from gpzoo._inference.solvers.base import Factor


class Exact(Method):
    title = "exact inference"
    iterates = False

    def update(self, sites: Sites | None = None) -> Sites:
        return self.padded(Sites(self.rows.y, self.likelihood._noise_variance(self.rows.known)))

    def given(self, sites: Sites) -> Sites:
        return self.update()

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        sites = self.update()
        log_evidence, error = self.site_density(sites)
        return Inference(log_evidence, sites, error=error)

    def cavities(self, sites: Sites, factor: Factor | None = None) -> tuple[Array, Array]:
        return super().cavities(sites, factor or self.covariance.last_factor)

    def cross_validation(self, sites: Sites) -> Array:
        return self.total(self.leave_one_out(self.update()))
