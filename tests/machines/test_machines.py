import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, kernel_ridge, linear_model, model_selection, neighbors

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo import machines as m

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 90, 2))
Y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=90)
THREE = np.array(["ant", "bee", "cat"])[np.digitize(Y, [-0.5, 0.5])]
INSIDE = np.arange(90) % 3 == 0
RING = X / np.linalg.norm(X, axis=1, keepdims=True) * (np.where(INSIDE, 0.7, 1.5) + rng.uniform(0, 0.5, 90))[:, None]
SMOOTH = k.SquaredExponential(amplitude=1.0, lengthscale=0.8)
QUADRATIC = k.Polynomial(offset=1.0, degree=2)
WORDS = [
    "".join(rng.choice(list("ACGT"), 6)) + motif + "".join(rng.choice(list("ACGT"), 6))
    for motif in ["TATATATA", "GGCCGGCC"] * 20
]
MOTIF = np.array(["tata", "ggcc"] * 20)


def quadratic_features(x):
    a, b = x.T
    return np.column_stack([np.ones(len(x)), 2**0.5 * a, 2**0.5 * b, a * a, 2**0.5 * a * b, b * b])


def test_ridge_equals_scikit_learn():
    ours = m.KernelRidge(SMOOTH, 0.3).fit(X, Y)
    theirs = kernel_ridge.KernelRidge(alpha=0.3, kernel="rbf", gamma=0.5 / 0.8**2).fit(X, Y)
    np.testing.assert_allclose(ours.dual_weights_, theirs.dual_coef_, atol=1e-10)
    np.testing.assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=1e-10)
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))


@pytest.mark.slow
def test_ridge_equals_the_gp_mean():
    fit = gz.fit(gz.GP(SMOOTH, lk.Gaussian(noise=0.3**0.5), mean=0.0), X, Y)
    np.testing.assert_allclose(m.KernelRidge(SMOOTH, 0.3).fit(X, Y).predict(NEW), fit.predict(NEW).mean, atol=1e-9)


def test_predictions_in_batches_equal_primal_ridge():
    many = np.tile(NEW, (50, 1))
    expected = linear_model.Ridge(alpha=2.0, fit_intercept=False).fit(X, Y).predict(many)
    np.testing.assert_allclose(m.KernelRidge(k.Linear(), 2.0).fit(X, Y).predict(many), expected, atol=1e-10)


@pytest.mark.parametrize("intercept", [True, False])
def test_perceptron_equals_scikit_learn(intercept):
    ours = m.Perceptron(quadratic_features, intercept=intercept).fit(RING, INSIDE)
    theirs = linear_model.Perceptron(fit_intercept=intercept, shuffle=False, tol=None, max_iter=ours.n_epochs_)
    theirs.fit(quadratic_features(RING), INSIDE)
    np.testing.assert_allclose(ours.weights_, theirs.coef_[0])
    assert ours.intercept_ == theirs.intercept_[0]
    assert ours.converged_
    assert ours.score(RING, INSIDE) == 1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("y", [INSIDE, np.where(INSIDE, "in", np.where(RING[:, 0] > 0, "east", "west"))])
def test_kernel_perceptron_makes_the_primal_mistakes(y, intercept):
    primal = m.Perceptron(quadratic_features, intercept=intercept).fit(RING, y)
    dual = m.KernelPerceptron(QUADRATIC, intercept=intercept).fit(RING, y)
    assert len(primal.mistakes_) > 5
    np.testing.assert_array_equal(dual.mistakes_, primal.mistakes_)
    np.testing.assert_allclose(dual.decision_function(NEW), primal.decision_function(NEW), atol=1e-9)
    np.testing.assert_array_equal(dual.predict(RING), y)


@pytest.mark.parametrize("machine", [m.Perceptron(max_epochs=20), m.KernelPerceptron(k.Linear(), max_epochs=20)])
def test_perceptrons_stop_and_say_so_when_they_cannot_separate(machine):
    with pytest.warns(gz.FitWarning, match="did not separate .* 20 passes"):
        machine.fit(RING, INSIDE)
    assert not machine.converged_
    assert machine.n_epochs_ == 20


def test_perceptron_takes_its_features_from_a_kernel_in_64_bits():
    expected = m.Perceptron(quadratic_features).fit(RING, INSIDE).decision_function(NEW)
    machine = pickle.loads(pickle.dumps(m.Perceptron(QUADRATIC).fit(RING, INSIDE)))
    np.testing.assert_allclose(machine.decision_function(NEW), expected, atol=1e-10)
    machine = m.Perceptron(gz.bases.polynomial(2)).fit(RING, INSIDE)
    dual = m.KernelPerceptron(k.Features(gz.bases.polynomial(2))).fit(RING, INSIDE)
    np.testing.assert_allclose(machine.decision_function(NEW), dual.decision_function(NEW), atol=1e-10)


def test_distance_reads_both_sides_alike():
    frame = pd.DataFrame(X, columns=["a", "b"])
    distance = m.squared_distance(k.Linear(matrix=[1.0, 4.0]), frame, frame[["b", "a"]])
    np.testing.assert_allclose(distance, cdist(X * [1, 2], X * [1, 2], "sqeuclidean"), atol=1e-10)
    months = pd.date_range("2020-01-01", periods=3, freq="MS")
    assert m.squared_distance(k.Linear(), months, months[:1])[:, 0] == pytest.approx([0, 1 / 144, 4 / 144], abs=1e-8)


def test_distance_is_euclidean_between_the_features():
    phi, other = quadratic_features(X), quadratic_features(NEW)
    np.testing.assert_allclose(m.squared_distance(QUADRATIC, X, NEW), cdist(phi, other, "sqeuclidean"), atol=1e-10)
    np.testing.assert_allclose(m.squared_distance(QUADRATIC, X), cdist(phi, phi, "sqeuclidean"), atol=1e-10)
    # "abab" holds ab twice and ba once; "abc" holds ab and bc.
    assert m.squared_distance(k.Spectrum(length=2, normalize=False), ["abab"], ["abc"]).item() == pytest.approx(3)


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (m.NearestNeighbors(QUADRATIC, 4), neighbors.KNeighborsClassifier(4), THREE),
        (m.NearestNeighbors(QUADRATIC, 3, regression=True), neighbors.KNeighborsRegressor(3), Y),
        pytest.param(
            m.NearestCentroid(QUADRATIC),
            neighbors.NearestCentroid(),
            THREE,
            marks=pytest.mark.filterwarnings("ignore:self.within_class_std_dev_"),
        ),
    ],
)
def test_distance_machines_equal_scikit_learn_on_the_features(ours, theirs, y):
    expected = theirs.fit(quadratic_features(X), y).predict(quadratic_features(NEW))
    assert list(ours.fit(X, y).predict(NEW)) == pytest.approx(list(expected))


def test_neighbors_are_ranked_where_the_distance_has_rounded_to_its_limit():
    machine = m.NearestNeighbors(SMOOTH, 3).fit([0.0, 1.0, 2.0], ["a", "b", "c"])
    np.testing.assert_array_equal(machine.neighbors([15.0]), [[2, 1, 0]])


def test_k_means_equals_scikit_learn_on_separate_blobs():
    blobs = 0.3 * X + np.repeat([[0, 0], [3, 0], [0, 3]], 30, axis=0)
    ours, theirs = m.KernelKMeans(k.Linear(), 3).fit(blobs), cluster.KMeans(3, n_init=5, random_state=0).fit(blobs)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert len(set(zip(ours.predict(NEW), theirs.predict(NEW), strict=True))) == len(set(theirs.predict(NEW)))
    np.testing.assert_array_equal(ours.predict(blobs), ours.labels_)


def test_k_means_finds_the_best_of_all_partitions():
    phi = quadratic_features(X[:9])
    splits = [np.array([False, *rest]) for rest in itertools.product([False, True], repeat=8) if any(rest)]
    best = min(sum(len(part) * part.var(axis=0).sum() for part in (phi[s], phi[~s])) for s in splits)
    assert m.KernelKMeans(QUADRATIC, 2, restarts=50).fit(X[:9]).inertia_ == pytest.approx(best)


def test_k_means_says_when_it_is_cut_short():
    with pytest.warns(gz.FitWarning, match="max_iterations"):
        assert not m.KernelKMeans(k.Linear(), 6, restarts=1, max_iterations=1).fit(X).converged_


@pytest.mark.parametrize("kind", [m.KernelPerceptron, m.NearestNeighbors, m.NearestCentroid])
@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, lambda words: pd.DataFrame({"dna": words})])
def test_classifiers_find_a_motif_in_strings(kind, wrap):
    machine = kind(k.Substring(decay=0.9, normalize=True)).fit(wrap(WORDS[:20]), MOTIF[:20])
    np.testing.assert_array_equal(machine.predict(wrap(WORDS[20:])), MOTIF[20:])


def test_ridge_k_means_and_the_primal_perceptron_take_strings():
    kernel, signs = k.Spectrum(length=4, normalize=True), np.where(MOTIF == "tata", 1, -1)
    assert (np.sign(m.KernelRidge(kernel, 0.1).fit(WORDS[:20], signs[:20]).predict(WORDS[20:])) == signs[20:]).all()
    assert len(set(zip(m.KernelKMeans(kernel).fit_predict(WORDS), MOTIF, strict=True))) == 2
    primal = m.Perceptron(lambda words: [[word.count("TATATATA")] for word in words]).fit(WORDS[:20], MOTIF[:20])
    assert primal.score(WORDS[20:], MOTIF[20:]) == 1


@pytest.mark.parametrize("machine", [m.Perceptron(), m.NearestCentroid(k.Linear())])
def test_columns_are_matched_by_name_and_the_training_rows_are_copied(machine):
    y, frame = X[:, 0] > 0, pd.DataFrame(X, columns=["a", "b"], copy=True)
    expected = machine.fit(X, y).predict(NEW)
    machine.fit(frame, y)
    frame.iloc[:] = 0.0
    np.testing.assert_array_equal(machine.predict(pd.DataFrame({"b": NEW[:, 1], "a": NEW[:, 0]})), expected)


@pytest.mark.parametrize("pair", [(0, 1), (-1, 1), (False, True), ("no", "yes"), (0.5, 1.5)])
def test_any_two_labels_give_one_result(pair):
    y = [pair[int(inside)] for inside in INSIDE]
    assert list(m.KernelPerceptron(QUADRATIC).fit(RING, y).predict(RING)) == y


def test_machines_work_in_scikit_learn_searches_and_pickle():
    search = model_selection.GridSearchCV(m.NearestCentroid(k.Linear()), {"kernel": [k.Linear(), SMOOTH]}, cv=3)
    best = pickle.loads(pickle.dumps(search.fit(RING, INSIDE).best_estimator_))
    assert isinstance(best.kernel, k.SquaredExponential)
    assert best.score(RING, INSIDE) > 0.9


@pytest.mark.slow
def test_machines_need_no_scikit_learn():
    code = (
        "import sys; sys.modules['sklearn'] = None; import gpzoo as gz;"
        "print(gz.machines.KernelRidge(gz.kernels.Linear(), 1.0).fit([1.0], [4.0]).predict([1.0])[0].round(9))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "2.0\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: m.KernelRidge(SMOOTH).predict(X), "not been fitted"),
        (lambda: m.KernelRidge("rbf").fit(X, Y), "gpzoo.kernels"),
        (lambda: m.KernelRidge(k.SquaredExponential()).fit(X, Y), "lengthscale"),
        (lambda: m.KernelRidge(SMOOTH, -1).fit(X, Y), "penalty"),
        (lambda: m.KernelRidge(SMOOTH, 0).fit([1.0, 1.0], [0, 1]), "Raise the penalty"),
        (lambda: m.KernelRidge(SMOOTH).fit(X, Y[:5]), "90 rows and y has 5"),
        (lambda: m.KernelRidge(SMOOTH).fit(X, THREE), "needs numbers"),
        (lambda: m.KernelRidge(SMOOTH).fit([1, 2], [0, np.inf]), "row 1"),
        (lambda: m.KernelRidge(SMOOTH).fit([], []), "no rows"),
        (lambda: m.KernelKMeans(SMOOTH, restarts=10**9).fit(X), "1,000,000"),
        (lambda: m.KernelRidge(SMOOTH).set_params(alpha=1), "penalty"),
        (lambda: m.NearestCentroid(SMOOTH).fit([1, 2, 3], ["a", np.nan, "b"]), "row 1"),
        (lambda: m.NearestCentroid(SMOOTH).fit([1, 2], ["a", "a"]), "only the class"),
        (lambda: m.NearestCentroid(SMOOTH).fit([1, 2], ["a", 1]), "all text"),
        (lambda: m.NearestNeighbors(SMOOTH).fit(X, Y), "regression=True"),
        (lambda: m.NearestNeighbors(SMOOTH, 91).fit(X, THREE), "only 90 rows"),
        (lambda: m.KernelKMeans(SMOOTH, 3).fit([1.0, 1.0, 2.0]), "only 2 rows"),
        (lambda: m.Perceptron().fit(WORDS, MOTIF), "KernelPerceptron"),
        (lambda: m.Perceptron().fit([0, np.nan], [0, 1]), "row 1"),
        (lambda: m.Perceptron().fit([0, 1], [0, 1]).predict(X), "2 columns"),
        (lambda: m.Perceptron(SMOOTH).fit(X, THREE), "no finite feature map"),
        (lambda: m.Perceptron(k.Polynomial()).fit(X, THREE), "offset"),
        (lambda: m.Perceptron(max_epochs=0).fit([0, 1], [0, 1]), "max_epochs"),
    ],
)
def test_bad_input_is_refused_with_the_reason(call, message):
    with pytest.raises(gz.InputError, match=message):
        call()
