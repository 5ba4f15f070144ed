import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo import suggest
from gpzoo._cli import main
from gpzoo._defaults import time_column


def parts(model, kind):
    return [part for part in model.kernel._walk() if isinstance(part, kind)]


def numbers_and_labels(suggestion):
    """The columns of the linear term, and those among them that hold numbers and are taken as labels."""
    (linear,) = parts(suggestion.model, k.TableLinear)
    return linear.columns, linear.labels


def periods(x, y):
    found = [part.period for part in parts(suggest(x, y).model, k.Periodic)]
    return list(dict.fromkeys(p if isinstance(p, float) else float(np.exp(p.loc)) for p in found))


def for_zoo(name, **options):
    data = gz.zoo.dataset(name)
    return suggest(data.x, data.y, **options)


@pytest.mark.parametrize(
    ("name", "likelihood"),
    [
        ("concrete", lk.Gaussian),
        ("diabetes", lk.Gaussian),  # whole numbers, far from zero
        ("wine_red", lk.Gaussian),  # whole numbers, but scores
        ("airline", lk.Gaussian),
        ("ionosphere", lk.Bernoulli),
        ("peptides", lk.Bernoulli),
        ("iris", lk.Softmax),
        ("randhie", lk.NegativeBinomial),
    ],
)
def test_likelihood_follows_y_and_the_model_is_its_source(name, likelihood):
    suggestion = for_zoo(name)
    assert type(suggestion.model.likelihood) is likelihood
    namespace = {}
    exec(suggestion.source, namespace)
    assert repr(namespace["model"]) == repr(suggestion.model)


def test_poisson_counts_with_a_trend_are_not_taken_for_overdispersed():
    x = np.linspace(0, 6, 300)
    assert type(suggest(x, np.random.default_rng(0).poisson(np.exp(1 + np.sin(x)))).model.likelihood) is lk.Poisson


@pytest.mark.parametrize("y", [[0, 1], [-1, 1], [True, False], ["no", "yes"], [2, 4]])
def test_two_classes_in_any_coding(y):
    assert type(suggest(np.arange(10.0), y * 5).model.likelihood) is lk.Bernoulli


def test_classes_coded_as_numbers_are_known_by_their_name():
    y = pd.Series([0, 1, 2] * 5)
    assert type(suggest(np.arange(15.0), y.rename("species")).model.likelihood) is lk.Softmax


@pytest.mark.parametrize(("name", "expected"), [("co2", [1]), ("airline", [1]), ("nile", []), ("sunspots", [11])])
def test_periods_of_real_series(name, expected):
    data = gz.zoo.dataset(name)
    assert periods(data.x, data.y) == pytest.approx(expected, rel=0.06 if name == "sunspots" else 0)


def test_period_of_a_series_without_a_calendar():
    assert periods(np.arange(144), gz.zoo.dataset("airline").y) == pytest.approx([12], rel=0.005)


def test_period_at_irregular_times_in_any_order_and_units():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 200, 200)
    y = np.sin(2 * np.pi * t / 17) + t / 100 + 0.3 * rng.normal(size=200)
    assert periods(t, y) == pytest.approx([17], rel=0.01)
    assert periods(1e9 + 1e5 * t, 1e-6 * y) == pytest.approx([17e5], rel=0.01)


@pytest.mark.parametrize("wave", [lambda t: np.sin(2 * np.pi * t / 17), lambda t: t % 17 + 0.5], ids=["sine", "saw"])
def test_period_is_the_fundamental_even_without_noise(wave):
    assert periods(np.arange(200), wave(np.arange(200))) == pytest.approx([17], rel=0.002)


@pytest.mark.parametrize("quarters", [24, 40, 108])
@pytest.mark.parametrize("freq", ["QS", "QE"])
def test_quarterly_season_is_exactly_one_year_though_it_grows(quarters, freq):
    x = pd.DataFrame({"date": pd.date_range("1960", periods=quarters, freq=freq)})
    level = np.exp(2 * np.arange(quarters) / quarters)
    y = level * (3 + np.resize([1.2, -0.2, -1.3, 0.3], quarters)) + 0.2 * np.random.default_rng(0).normal(size=quarters)
    assert [part.period for part in parts(suggest(x, y).model, k.Periodic)] == [1.0]


@pytest.mark.parametrize("name", ["subject", "StoreID", "patient_no"])
def test_whole_numbers_that_name_groups_are_labels_unless_reversed(name):
    x = pd.DataFrame({name: np.repeat([308, 309, 330], 6), "dose": np.tile(np.arange(6), 3)})
    y = np.random.default_rng(0).normal(size=18)
    chosen = suggest(x, y)
    assert numbers_and_labels(chosen) == (("dose", name), (name,))
    assert f'`number=["{name}"]`' in str(chosen)
    assert numbers_and_labels(suggest(x, y, number=[name])) == ((name, "dose"), None)


@pytest.mark.parametrize("unit", [1, pd.Timedelta(minutes=1)], ids=["numbers", "durations"])
def test_time_is_an_axis_only_if_it_orders_the_rows_unless_reversed(unit):
    rng = np.random.default_rng(0)
    x, y = pd.DataFrame({"Time": rng.uniform(10, 90, 30) * unit, "heat": rng.normal(size=30)}), rng.normal(size=30)
    chosen = suggest(x, y)
    assert numbers_and_labels(chosen) == (("Time", "heat"), None)
    assert '`time="Time"`' in str(chosen)
    assert "trend" in suggest(x, y, time="Time").source
    assert "trend" in suggest(x.sort_values("Time"), y).source
    assert "trend" not in suggest(x.sort_values("Time"), y, number="Time").source
    assert "trend" in suggest(x.assign(Time=rng.permutation(30) * unit), y).source


@pytest.mark.parametrize("rows", [50, 100, 400])
@pytest.mark.parametrize(("name", "least"), [("Time", 10), ("day", 1), ("year", 1980)])
def test_number_named_like_time_is_ordinary_if_it_does_not_order_the_rows(name, least, rows):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame({name: rng.integers(least, least + 40, rows), "oven": rng.choice(list("abcd"), rows)})
        assert time_column(x[[name]]) is None
        assert time_column(x) is None
    assert "trend" not in suggest(x, 5 + 0.3 * x[name] + rng.normal(size=rows)).source


@pytest.mark.parametrize("times", [np.arange(20), [1990, 1993, 1994, 2000, 2008, 2010]], ids=["even", "uneven years"])
def test_time_of_a_panel_is_found_in_any_order_of_the_rows(times):
    x = pd.DataFrame({"year": np.tile(times, 5), "shop": np.repeat(list("abcde"), len(times))})
    x["weather"] = np.random.default_rng(0).choice(["wet", "dry"], len(x))
    assert time_column(x.sample(frac=1, random_state=0)) == "year"


@pytest.mark.parametrize("name", ["school", "batch", "Group"])
@pytest.mark.parametrize(
    "effect", [lambda level: 2.0 * level, lambda level: 5 * np.sin(level / 2)], ids=["line", "wave"]
)
def test_number_named_like_a_group_is_a_quantity_only_if_y_follows_it(name, effect):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({name: rng.choice([*range(8, 19), 20], 120), "age": rng.uniform(20, 60, 120)})
    rest = 0.1 * x["age"] + rng.normal(size=120)
    assert numbers_and_labels(suggest(x, effect(x[name]) + rest)) == ((name, "age"), None)
    for _ in range(10):
        assert numbers_and_labels(suggest(x, effect(rng.permutation(21))[x[name]] + rest))[1] == (name,)


def test_index_is_a_quantity_only_if_y_follows_it_and_it_does_not_number_the_rows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"index": rng.choice(500, 60, replace=False), "age": rng.uniform(20, 60, 60)})
    y = x["index"] / 50 + rng.normal(size=60)
    assert numbers_and_labels(suggest(x, y)) == (("index", "age"), None)
    assert numbers_and_labels(suggest(x.assign(index=y.rank()), y)) == (("age",), None)


@pytest.mark.parametrize("name", ["class size", "number of species"])
def test_a_count_of_classes_is_not_a_class(name):
    y = pd.Series(np.random.default_rng(0).poisson(4, 60), name=name)
    assert type(suggest(np.arange(60.0), y).model.likelihood) is not lk.Softmax


@pytest.mark.parametrize(
    "curve", [np.sqrt, np.log, lambda x: np.exp(-((x / 20 - 1) ** 2))], ids=["root", "log", "bump"]
)
def test_smooth_function_of_a_skewed_number_gets_no_time_and_no_cycle(curve):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame({"income": np.exp(rng.normal(3, 1.5, 100))})
        model = suggest(x, curve(x["income"]) + rng.normal(0, 0.05, 100)).model
        assert [type(term) for term in model.kernel.parts] == [k.TableLinear, k.Matern]


def test_week_and_year_in_daily_data_from_two_shops():
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=1100)
    x = pd.DataFrame({"date": days.repeat(2), "shop": ["a", "b"] * 1100})
    season = 3.0 * (x["date"].dt.day_of_week >= 5) + 4 * np.cos(2 * np.pi * x["date"].dt.day_of_year / 365)
    y = season + 50 * (x["shop"] == "a") + rng.normal(size=2200)
    assert (suggest(x, y).model.time_unit, periods(x, y)) == ("day", [365.2425, 7])


@pytest.mark.parametrize("kind", ["noise", "walk", "smooth"])
@pytest.mark.parametrize("rows", [24, 200])
def test_series_without_a_period_seldom_get_one(kind, rows):
    found = 0
    for noise, more in np.random.default_rng(0).normal(size=(20, 2, rows)):
        y = {"noise": noise, "walk": noise.cumsum(), "smooth": gaussian_filter1d(noise, 8) + 0.03 * more}[kind]
        found += len(periods(pd.DataFrame({"step": np.arange(rows)}), y))
    assert found <= 2


@pytest.mark.parametrize(
    ("freq", "rows", "expected"),
    [("MS", 17, []), ("MS", 18, [1]), ("YS", 50, []), ("W", 100, [365.2425]), ("B", 100, [7]), ("h", 300, [7, 1])],
)
def test_calendar_offers_each_season_that_the_data_span_one_and_a_half_times(freq, rows, expected):
    x = pd.DataFrame({"date": pd.date_range("2000", periods=rows, freq=freq)})
    assert periods(x, np.random.default_rng(0).normal(size=rows)) == expected


def test_log_is_chosen_only_where_the_season_grows_with_the_level_unless_reversed():
    assert for_zoo("airline").model.transform == "log"
    assert '`transform="none"`' in str(for_zoo("airline"))
    assert for_zoo("airline", transform="none").model.transform is None
    t, dates = np.arange(144), gz.zoo.dataset("airline").x
    additive = 100 + 3 * t + 30 * np.sin(2 * np.pi * t / 12) + 5 * np.random.default_rng(0).normal(size=144)
    assert suggest(dates, additive).model.transform is None
    assert suggest(dates, additive, transform="log").model.transform == "log"


def test_each_kind_of_column_gets_its_kernel():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {
            "id": np.arange(40),
            "dose": rng.normal(size=40),
            "age": rng.normal(size=40),
            "site": ["north", "south"] * 20,
            "chain": ["".join(rng.choice(list("ACGT"), 12)) for _ in range(40)],
            "batch": 7,
        }
    )
    suggestion = suggest(x, rng.normal(size=40))
    for family in (k.TableLinear, k.TableMatern, k.Mondrian):
        assert [part.columns for part in parts(suggestion.model, family)] == [("dose", "age", "site")]
    assert [part.columns for part in parts(suggestion.model, k.Substring)] == [("chain",)]
    assert [reason.split()[0] for reason in suggestion.reasons if "left out" in reason] == ['"id"', '"batch"']


AWKWARD = [
    *('a "quoted"\\ name', 'it\'s "both"', "two\nlines = 1/0", "CO₂ " * 40, "class\r1/0", "", "model", "\0"),
    *("👩\u200d🔬 count", "🙂\tx", "🙂\u00a0x", "\u2028", "план 1.2", "план 1", "факт 1", "a", "A", "a 2"),
]


@pytest.mark.parametrize("values", [np.linspace(0, 1, 20), ["u", "v"] * 10], ids=["numbers", "labels"])
def test_no_spelling_of_a_name_loses_a_column_or_breaks_the_model_file(values, tmp_path):
    x = pd.DataFrame(dict.fromkeys(AWKWARD, values))
    suggestion = suggest(x, pd.Series(np.random.default_rng(0).normal(size=20), name='"""\n1/0'))
    loaded = gz.zoo.model(suggestion.save(tmp_path / "model.py"))
    assert repr(loaded) == repr(suggestion.model)
    assert [name for part in loaded.kernel._walk() for name in part.columns or ()] == 3 * AWKWARD
    names = [part.name for part in loaded.kernel._walk() if part.name]
    assert len(set(names)) == len(names)


def test_a_time_without_a_name_keeps_its_terms():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"": pd.date_range("2020", periods=30, freq="MS"), "price": rng.normal(size=30)})
    assert periods(x, rng.normal(size=30)) == [1]


@pytest.mark.slow
def test_labels_whose_names_differ_only_outside_ascii_are_each_used():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.choice(list("abc"), (90, 3)), columns=["план 1.2", "план 1", "факт 1"])
    y = 5 * (x["план 1.2"] == "a") + rng.normal(0, 0.1, 90)
    fit = suggest(x, y).fit(x, y, hyper="map")
    assert len(fit.components) == 3
    assert fit.hyperparameters["noise"] == pytest.approx(0.1, rel=0.3)


@pytest.mark.slow
def test_command_fits_a_column_whose_name_has_an_emoji_and_a_joiner(tmp_path):
    x, name = np.linspace(0, 3, 20), "👩\u200d🔬 count"
    table = pd.DataFrame({name: x, "y": np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 20)})
    table.to_csv(tmp_path / "a.csv", index=False)
    assert main(["fit", str(tmp_path / "a.csv"), "--y", "y", "--hyper", "map", "--out", str(tmp_path / "a.nc")]) == 0
    assert gz.zoo.model(tmp_path / "a_model.py").kernel.parts[0].columns == (name,)


@pytest.mark.parametrize(
    ("x", "y", "transform", "message"),
    [
        ([1, 2, 3], [5, 5, 5], None, "5 in every row"),
        ([1, 1, 1], [1.5, 2, 3], None, "it is constant"),
        ([1, 2, 3], [1.5, 2], None, "3 rows and y has 2"),
        ([1, 2, np.nan], [1.5, 2, 3], None, "row 2"),
        ([1, 2, 3], [0.0, 2, 3], "log", "above zero"),
        ([1, 2, 3], [1.5, 2, 3], "sqrt", "Unknown transform"),
        ([201510, 201511, 201512, 201601, 201602], [1.5, 2, 3, 4, 5], None, "dates written as numbers"),
        (list(range(8)), list("abcdefgh"), None, "too many to be classes"),
    ],
)
def test_data_that_admit_no_model_are_refused(x, y, transform, message):
    with pytest.raises(gz.InputError, match=message):
        suggest(x, y, transform)


def test_each_of_several_seasons_has_its_own_name_alone():
    days = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=750)})
    y = 5 * np.sin(2 * np.pi * np.arange(750) / 7) + np.random.default_rng(0).normal(size=750)
    names = {part.name for part in suggest(days, y).model.kernel._walk()}
    assert {"weekly", "yearly"} <= names
    assert "season" not in names
