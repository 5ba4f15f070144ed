"""Distance on the sphere."""

import numpy as np
import pandas as pd
import pytest
from globe import MODEL, PACIFIC, places, wave
from scipy import stats
from sklearn.metrics.pairwise import haversine_distances

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._data.globe import globe_columns
from gpzoo._model.training import training_set

slow = pytest.mark.slow
RADIUS = 6371.0088


def chords(first, second):
    angles = haversine_distances(*(np.radians(rows[["lat", "lon"]]) for rows in (first, second)))
    return 2 * RADIUS * np.sin(angles / 2)


@pytest.fixture(scope="module")
def pacific():
    return gz.fit(MODEL, PACIFIC, wave(PACIFIC).rename("height"), solver=gz.Vecchia(15))


def test_the_distance_is_the_chord_in_km_whichever_column_comes_first():
    x = pd.DataFrame({"lon": [179.5, -179.5, 0.0, 77.0, 359.0, -1.0], "lat": [0.0, 0.0, 90.0, 90.0, -40.0, -40.0]})
    for rows in (x, x[["lat", "lon"]], x.to_numpy()):
        found = k.Matern(1.0, 500.0, nu=0.5, sphere=True)(rows)
        np.testing.assert_allclose(found, np.exp(-chords(x, x) / 500), atol=1e-10)


@slow
@pytest.mark.parametrize("solver", ["auto", gz.Inducing(150)])
def test_a_squared_exponential_on_the_sphere_takes_no_shortcut_of_the_plane(solver):
    x = places(25, 0, 360)
    gram = np.exp(-0.5 * (chords(x, x) / 1500) ** 2) + 0.01 * np.eye(25)
    fit = gz.fit(
        gz.GP(k.SquaredExponential(1.0, 1500.0, sphere=True), lk.Gaussian(0.1), mean=0), x, wave(x), solver=solver
    )
    assert fit.log_marginal_likelihood == pytest.approx(stats.multivariate_normal.logpdf(wave(x), cov=gram), rel=1e-5)
    with pytest.raises(gz.InputError, match="HilbertSpace serves"):
        gz.fit(fit.model, x, wave(x), solver=gz.HilbertSpace(5))


@slow
def test_neighbours_reach_across_the_date_line(pacific):
    gram = np.exp(-chords(PACIFIC, PACIFIC) / 500) + 0.01 * np.eye(150)
    new = pd.DataFrame({"lon": [179.9, 180.0, -180.0, -179.9], "lat": 55.0})
    exact = np.exp(-chords(new, PACIFIC) / 500) @ np.linalg.solve(gram, wave(PACIFIC))
    np.testing.assert_allclose(pacific.predict(new).mean, exact, atol=2e-3)
    exact = stats.multivariate_normal.logpdf(wave(PACIFIC), cov=gram)
    assert pacific.log_marginal_likelihood == pytest.approx(exact, abs=0.5)
    with pytest.raises(gz.InputError, match="undefined"):
        pacific.predict(new.assign(lat=95.0)).to_frame()


def test_the_default_lengthscale_is_in_km_and_ignores_the_date_line():
    def median(x):
        prior = gz.GP(k.Matern(1.0, sphere=True), lk.Gaussian(0.1))
        return np.exp(training_set(prior, x, wave(x)).learned[0].prior.loc)

    assert median(PACIFIC) == pytest.approx(np.sqrt((chords(PACIFIC, PACIFIC) ** 2).mean() / 2))
    assert median(places(150, -10, 10)) == pytest.approx(median(PACIFIC))


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({}, [[10.0, 120.0]], 'latitude in column "x1"'),
        ({}, [[500_000.0, 20.0]], 'longitude in column "x0"'),
        ({}, [[1.0, 2.0, 3.0]], "two columns of degrees"),
        ({"ard": True}, [[1.0, 2.0]], "one lengthscale"),
    ],
)
def test_what_cannot_be_on_the_sphere_is_refused(options, x, message):
    with pytest.raises(gz.InputError, match=message):
        k.Matern(1.0, 1.0, sphere=True, **options)(x)


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["Latitude", "Longitude"], ("Longitude", "Latitude")),
        (["decimalLongitude", "site_lat"], ("decimalLongitude", "site_lat")),
        (["latency", "length"], None),
        (["pickup_lon", "pickup_lat", "dropoff_lon", "dropoff_lat"], None),
    ],
)
def test_longitude_and_latitude_are_known_by_name_only_where_that_is_clear(names, found):
    assert globe_columns(pd.DataFrame(np.ones((2, len(names))), columns=names)) == found
    assert globe_columns(pd.DataFrame(np.full((2, len(names)), 1e5), columns=names)) is None


def test_the_default_model_is_on_the_sphere_and_points_a_large_map_to_vecchia():
    x = places(6000, 170, 190)
    large, small = gz.suggest(x, wave(x)), gz.suggest(x[:50], wave(x[:50]))
    assert small.model.kernel.sphere
    assert "solver=gz.Vecchia(30)" in str(large)
    assert "vecchia" not in str(small)
    assert "sphere" not in gz.suggest(x[:50], wave(x[:50]), number=["lon"]).source
