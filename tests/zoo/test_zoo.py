import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets

import gpzoo as gz
from gpzoo import zoo

# The sizes that the sources publish.
SHAPES = {
    "airline": (144, 1),
    "biochemists": (915, 5),
    "births": (7305, 2),
    "breast_cancer": (569, 30),
    "concrete": (1030, 8),
    "diabetes": (442, 10),
    "heart_rate": (150, 1),
    "ionosphere": (351, 33),
    "iris": (150, 4),
    "nile": (100, 1),
    "pima": (768, 8),
    "power_plant": (9568, 4),
    "sleep": (180, 2),
    "sunspots": (309, 1),
    "wine_bitterness": (72, 3),
    "wine_cultivars": (178, 13),
    "wine_red": (1599, 11),
    "wisconsin": (683, 9),
    "yacht": (308, 6),
}


@pytest.mark.parametrize("name", zoo.datasets())
def test_data_set_is_complete_and_says_where_it_came_from(name):
    data = zoo.dataset(name)
    assert data.x.shape == SHAPES.get(name, data.x.shape)
    assert data.x.notna().all(axis=None)
    assert data.y.notna().all()
    assert all([data.title, data.source, data.credit])
    is_bundled = (Path(zoo._DATASETS[name]).parent / "data.csv").exists()
    assert re.match("Public domain|MIT|BSD" if is_bundled else "Not established", data.licence)
    assert data.y.name in data.units
    assert set(data.units) <= {*data.x.columns, data.y.name}


@pytest.mark.every_version
def test_co2_is_monthly_with_its_gaps_left_as_gaps():
    dates = zoo.dataset("co2").x["date"]
    gaps = pd.date_range("1958-03", "2001-12", freq="MS").difference(dates)
    assert list(gaps.strftime("%Y-%m")) == ["1958-06", "1958-10", "1964-02", "1964-03", "1964-04"]
    assert len(dates) == 526 - 5


def test_co2_agrees_with_the_monthly_series_of_scripps(reference_data):
    data = zoo.dataset("co2")
    scripps = pd.read_csv(reference_data / "mauna_loa_co2_gpml_1958_2003.csv", parse_dates=["date"])
    ours = data.y.set_axis(data.x["date"].dt.to_period("M"))
    difference = (ours - scripps["co2_ppm"].set_axis(scripps["date"].dt.to_period("M"))).dropna()
    assert len(difference) > 515
    assert difference.abs().median() < 0.2


@pytest.mark.every_version
def test_peptides_are_distinct_and_balanced_with_their_own_composition():
    data = zoo.dataset("peptides")
    assert data.x["sequence"].is_unique
    assert data.y.value_counts().to_dict() == {0: 800, 1: 800}
    assert list(data.x["length"]) == [len(sequence) for sequence in data.x["sequence"]]
    lysine = [sequence.count("K") / len(sequence) for sequence in data.x["sequence"]]
    np.testing.assert_allclose(data.x["fraction_K"], lysine, atol=1e-4)


def test_breast_cancer_is_that_of_scikit_learn():
    data, theirs = zoo.dataset("breast_cancer"), sklearn.datasets.load_breast_cancer()
    np.testing.assert_allclose(data.x, theirs.data)
    assert (data.y == "malignant").sum() == 212


@pytest.mark.parametrize("name", zoo.models())
def test_model_loads_and_is_described(name):
    assert isinstance(zoo.model(name), gz.GP)
    assert zoo.models()[name]


@pytest.mark.parametrize("name", sorted(zoo.models().keys() & zoo.datasets().keys()))
def test_model_that_is_named_after_a_data_set_accepts_it(name):
    data = zoo.dataset(name)
    assert 0 < gz.estimate_seconds(zoo.model(name), data.x, data.y, hyper="map") < np.inf


def test_mistyped_name_gets_the_nearest():
    with pytest.raises(gz.InputError, match=r'Unknown data set "concret". Did you mean "concrete"'):
        zoo.dataset("concret")
    with pytest.raises(gz.InputError, match="Unknown model"):
        zoo.model("../datasets/build")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nmodel = (", r"mine.py, line 2: .*never closed"),
        ("x = 1\n\nmodel = kernel", r"mine.py, line 3: NameError: name 'kernel'"),
        ("model = 3", r"mine.py defines no model"),
        (None, r"Cannot read the model file .*mine.py"),
    ],
)
def test_broken_model_file_names_the_place(tmp_path, source, message):
    if source:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(gz.InputError, match=message):
        zoo.model(tmp_path / "mine.py")


@pytest.mark.parametrize("name", ["peptides", "peptide_composition"])
def test_peptide_models_name_columns_that_the_data_have(name):
    named = {column for part in zoo.model(name).kernel._walk() for column in part.columns or ()}
    columns = set(zoo.dataset("peptides").x)
    assert named == ({"sequence"} if name == "peptides" else columns - {"sequence"})
