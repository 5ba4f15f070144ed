"""The zoo's classifier, with the widest prior on the amplitude that amplitude_prior.py tries."""

from dataclasses import replace

import gpzoo as gz

model = replace(gz.zoo.model("classification"), kernel=gz.kernels.SquaredExponential(gz.about(6, 2), name="f"))
