"""The library advises options as Python's keywords, and each command spells them as its own flags."""

import shlex

import pytest

from gpzoo._cli.arguments import parse
from gpzoo._cli.console import Console
from gpzoo._core.wording import Code, Option

FIT = "fit d.csv --y y --out f.nc"
COMPARE = "compare d.csv --y y --out study"
FORECAST = "forecast d.csv --y y --ahead 1"
PREDICT = "predict f.nc"


@pytest.fixture
def spell(capsys):
    def as_printed(command, option):
        Console(parse(command.split())[2]).say(f"Give {option} to it.")
        return capsys.readouterr().err.removeprefix("Give ").removesuffix(" to it.\n")

    return as_printed


@pytest.mark.every_version
@pytest.mark.parametrize(
    ("command", "option", "expected"),
    [
        (FIT, Option("chains", 4), "--chains 4"),
        (FIT, Option("draws"), "--draws"),
        (FIT, Option("sampler", "nuts"), "--sampler nuts"),
        (FIT, Option("fill_missing", True), "--fill-missing"),
        (FIT, Option("fill_missing", False), "--drop-missing"),
        (FIT, Option("decimal", ","), '--decimal ","'),
        (FIT, Option("missing", ["n.a.", "-1e30"]), '--missing "n.a." --missing=-1e30'),
        (FIT, Option("number", ["a", "unit price"]), '--number "a,unit price"'),
        (FIT, Option("transform", None), "--transform none"),
        (FIT, Option("solver", Code("gz.Vecchia(30)")), "--solver vecchia:30"),
        (FIT, Option("solver", Code("gz.HilbertSpace(m)")), "--solver hilbert_space:m"),
        (COMPARE, Option("standard_baselines", False), "--no-baselines"),
        (COMPARE, Option("horizon", 3), "--horizon 3"),
        (FORECAST, Option("horizon", 3), "--ahead 3"),
        (FORECAST, Option("history", Code("N")), "--history N"),
        (FORECAST, Option("period", [24, 168]), "--period 24,168"),
        (FORECAST, Option("period", []), "--period none"),
        (PREDICT, Option("restarts", 20), "--restarts 20"),
        ("run co2", Option("draws", 2000), "`draws=2000`"),
        (FIT, Option("missing", "\x1b[2J"), '`missing="\\u001b[2J"`'),
        (FIT, Option("ignore_case", False), "`ignore_case=False`"),
        (FIT, Option("sampler", "gibbs"), '`sampler="gibbs"`'),
        (FIT, Option("model", Code("gz.GP(k, lk)")), "`model=gz.GP(k, lk)`"),
    ],
    ids=str,
)
def test_option_is_spelled_as_the_flag_of_the_command_if_it_has_one(spell, command, option, expected):
    assert spell(command, option) == expected


@pytest.mark.parametrize(
    "value", ["n.a.", "-", "-99.9", "not known", "$5", 'a "b"', "it's", "`x`", "#N/A", "<0.1", "*"]
)
def test_advice_that_is_pasted_into_a_shell_gives_the_value(spell, value):
    typed = spell(FIT, Option("missing", [value]))
    assert parse(shlex.split(f"{FIT} {typed}", comments=True))[1]["missing"] == [value]
