"""The default model, where it is in doubt whether to take logs."""

import io
import warnings

import arviz_base
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpzoo as gz
from gpzoo._cli import main

pytestmark = pytest.mark.slow

X = pd.DataFrame({"year": np.arange(1980.0, 2010.0)})
Y = pd.Series(20 + np.random.default_rng(0).normal(size=30).cumsum(), name="y")
NEW = pd.DataFrame({"year": [2010.0, 2011.0, 2012.0]})
HELD = np.array([14.0, 18.0, 22.0])


@pytest.fixture(scope="module")
def suggestion():
    return gz.suggest(X, Y)


@pytest.fixture(scope="module", params=["bayes", "ml2"])
def fits(request, suggestion):
    with warnings.catch_warnings(action="ignore", category=gz.FitWarning):
        plain, logged = (gz.fit(model, X, Y, hyper=request.param) for model in (suggestion.model, suggestion.log_model))
        return suggestion.fit(X, Y, hyper=request.param), plain, logged


def share(plain, logged):
    ours, theirs = (fit.log_evidence if fit.sampled else fit.log_marginal_likelihood for fit in (plain, logged))
    return 1 / (1 + np.exp(ours - theirs))


def test_only_a_positive_series_in_doubt_has_a_second_scale(suggestion):
    assert (suggestion.model.transform, suggestion.log_model.transform) == (None, "log")
    airline = gz.zoo.dataset("airline")
    for other in (gz.suggest(X, Y - 20), gz.suggest(X, Y, "none"), gz.suggest(airline.x, airline.y)):
        assert other.log_model is None


def test_observations_are_averaged_by_evidence_and_the_rest_is_of_the_plain_scale(fits):
    both, plain, logged = fits
    weight, mixed, parts = share(plain, logged), both.predict(NEW), (plain.predict(NEW), logged.predict(NEW))
    assert 0.02 < weight < 0.98
    assert f"{weight:.0%}" in repr(both)
    for read in (lambda p: p.mean, lambda p: p.cdf(HELD), lambda p: np.exp(p.log_density(HELD))):
        np.testing.assert_allclose(read(mixed), (1 - weight) * read(parts[0]) + weight * read(parts[1]))
    np.testing.assert_allclose(mixed.cdf(mixed.quantile(0.9)), 0.9)
    np.testing.assert_allclose(mixed.log_density(-1.0), np.log(1 - weight) + parts[0].log_density(-1.0))
    np.testing.assert_array_equal(mixed.latent_mean, parts[0].latent_mean)
    np.testing.assert_array_equal(mixed.interval(latent=True), parts[0].interval(latent=True))
    np.testing.assert_array_equal(both.predict(NEW, "trend").mean, plain.predict(NEW, "trend").mean)
    assert both.hyperparameters == plain.hyperparameters


def test_both_scales_are_saved_in_a_file_that_arviz_opens(fits, tmp_path):
    both = fits[0]
    both.save(tmp_path / "fit.nc")
    loaded = gz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(NEW).to_frame(), both.predict(NEW).to_frame())
    assert loaded.notes == both.notes
    assert set(loaded.to_arviz().children) == set(fits[1].to_arviz().children)
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        assert set(arviz_base.extract(tree, keep_dataset=True)) == set(both.hyperparameters)


def test_it_joins_an_average_as_its_two_scales_would(fits, tmp_path):
    both, plain, logged = fits
    if not both.sampled:
        assert both.log_evidence is None
        return
    gz.average({"one": both, "two": both}).save(tmp_path / "average.nc")
    nested, flat = gz.load(tmp_path / "average.nc"), gz.average({"plain": plain, "log": logged})
    np.testing.assert_allclose(nested.predict(NEW).log_density(HELD), flat.predict(NEW).log_density(HELD))
    np.testing.assert_allclose(both.log_evidence, np.log(np.exp(flat.log_evidence).mean()))


@pytest.mark.filterwarnings("ignore::gpzoo.FitWarning")
def test_an_update_keeps_the_log_scale_only_while_y_is_positive(suggestion):
    fit = suggestion.fit(X, Y, hyper="ml2")
    for value, kept in ((15.0, True), (-1.0, False)):
        assert any("weighs the log" in note for note in fit.update(NEW[:1], [value]).notes) == kept


def test_the_command_line_fits_and_predicts_with_both(fits, tmp_path, capsys):
    both, file, out = fits[0], str(tmp_path / "data.csv"), str(tmp_path / "fit.nc")
    X.assign(y=Y).to_csv(file, index=False)
    assert main(["fit", file, "--y", "y", "--hyper", both.hyper, "--out", out]) == 0
    capsys.readouterr()
    assert main(["predict", out, "--ahead", "3"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(found["upper"], both.predict(NEW).interval()[1], rtol=1e-4)
