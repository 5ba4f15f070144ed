import numpy as np
import pytest
from scipy import signal, stats
from sklearn import metrics as sklearn_metrics

from gpzoo._study import metrics as _metrics


class Frozen:
    """A SciPy distribution in the shape of a prediction."""

    def __init__(self, distribution):
        self.mean, self.cdf, self.quantile = distribution.mean(), distribution.cdf, distribution.ppf
        self.log_density = getattr(distribution, "logpdf", None) or distribution.logpmf


def mean_absolute_normal(mean, sd):
    return 2 * sd * stats.norm.pdf(mean / sd) + mean * (2 * stats.norm.cdf(mean / sd) - 1)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_crps_of_a_normal_is_the_closed_form_even_far_in_the_tails(unit):
    y, sd = unit * np.array([-40.0, -2.0, 0.0, 0.3, 5.0]), unit * np.array([1.0, 0.5, 2.0, 1.0, 1.0])
    expected = mean_absolute_normal(y, sd) - sd / np.sqrt(np.pi)
    np.testing.assert_allclose(_metrics.crps(Frozen(stats.norm(0, sd)), y), expected, rtol=1e-4)


def test_crps_of_two_modes_is_not_that_of_their_mean_and_sd():
    class TwoModes:
        def cdf(self, z):
            return (stats.norm.cdf(z, -3, 0.5) + stats.norm.cdf(z, 3, 0.5)) / 2

        def quantile(self, q):
            return np.full(3, 0.0 if q == 0.5 else np.sign(q - 0.5) * stats.norm.ppf(abs(2 * q - 1), 3, 0.5))

    y = np.array([0.0, 3.0, -4.0])
    spread = (mean_absolute_normal(0, 0.5**0.5) + mean_absolute_normal(6, 0.5**0.5)) / 2
    expected = (mean_absolute_normal(y + 3, 0.5) + mean_absolute_normal(y - 3, 0.5)) / 2 - spread / 2
    np.testing.assert_allclose(_metrics.crps(TwoModes(), y), expected, rtol=1e-3)


def test_crps_of_a_log_normal_is_the_closed_form():
    y, s = np.array([0.01, 1.0, 30.0]), 1.5
    z = np.log(y) / s
    expected = y * (2 * stats.norm.cdf(z) - 1) - 2 * np.exp(s**2 / 2) * (
        stats.norm.cdf(z - s) + stats.norm.cdf(s / np.sqrt(2)) - 1
    )
    np.testing.assert_allclose(_metrics.crps(Frozen(stats.lognorm(np.full(3, s))), y), expected, rtol=1e-3)


def test_crps_of_counts_is_the_sum_over_the_integers():
    distribution = stats.nbinom(np.array([0.5, 0.5, 3, 50, 5000]), np.array([0.9, 0.05, 0.5, 0.2, 0.3]))
    y = np.array([0.0, 31.0, 2.0, 400.0, 11700.0])
    k = np.arange(20_000)[:, None]
    expected = ((distribution.cdf(k) - (k >= y)) ** 2).sum(axis=0)
    np.testing.assert_allclose(_metrics.crps(Frozen(distribution), y, counts=True), expected, rtol=3e-3)


def test_numeric_metrics_of_a_standard_normal():
    y = np.array([0.0, 1.0, -1.9, 3.0])
    found = _metrics.summarise(_metrics.numeric_scores(Frozen(stats.norm(np.zeros(4))), y))
    assert found["coverage_95"] == 0.75
    assert found["width_95"] == pytest.approx(2 * 1.959964)
    assert found["rmse"] == pytest.approx(np.sqrt(13.61 / 4))
    assert found["log_predictive_density"] == pytest.approx(-0.918939 - 13.61 / 8)
    assert "error" not in found


@pytest.mark.parametrize("classes", [2, 3])
def test_class_metrics_match_scikit_learn(classes):
    rng = np.random.default_rng(0)
    p, truth = rng.dirichlet(np.ones(classes), 50), rng.integers(classes, size=50)
    points = _metrics.class_scores(p, np.log(p[np.arange(50), truth]), truth, np.full(classes, 1 / classes))
    found, loss = _metrics.summarise(points), sklearn_metrics.log_loss(truth, p)
    assert found["error"] == pytest.approx(1 - sklearn_metrics.accuracy_score(truth, p.argmax(axis=1)))
    assert found["brier"] == pytest.approx(sklearn_metrics.brier_score_loss(truth, p[:, 1] if classes == 2 else p))
    assert found["information"] == pytest.approx(np.log2(classes) - loss / np.log(2))


def test_calibration_error_weighs_each_bin_by_its_rows():
    points = {"confidence": [0.65, 0.65, 0.65, 1.0], "error": [0, 1, 1, 0]}
    assert _metrics.summarise(points)["calibration_error"] == pytest.approx(0.75 * (0.65 - 1 / 3))


def test_clustered_error_of_equal_clusters_is_the_error_of_their_means():
    values = np.random.default_rng(0).normal(size=(6, 4))
    found = _metrics.clustered_error(values.ravel(), np.repeat(np.arange(6), 4))
    assert found == pytest.approx(stats.sem(values.mean(axis=1)))


def test_cosine_error_with_every_cosine_is_the_error_of_the_clusters_means():
    values = np.random.default_rng(0).normal(size=(6, 4))
    found = _metrics.cosine_error(values.ravel(), np.repeat(np.arange(6), 4), 5)
    assert found == pytest.approx(stats.sem(values.mean(axis=1)))


def test_skewness_of_a_mean_is_the_samples_over_the_root_of_its_size():
    values = np.random.default_rng(0).exponential(size=100)
    assert _metrics.skewness_of_mean(values, np.arange(100)) == pytest.approx(stats.skew(values) / 10)


def test_serial_error_of_an_autoregression_is_the_long_run_one():
    series = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=100_000))
    assert _metrics.serial_error(series) == pytest.approx(1 / (1 - 0.9) / np.sqrt(len(series)), rel=0.1)
