"""The model of narrow_intercept.py, with the widest prior on the amplitude that choose_defaults.py tries."""

from dataclasses import replace
from pathlib import Path

import gpzoo as gz

narrow = gz.zoo.model(Path(__file__).with_name("narrow_intercept.py"))
model = replace(narrow, kernel=gz.kernels.SquaredExponential(gz.about(6, 2), name="f"))
