"""The zoo's classifier, with the narrowest prior on the intercept that choose_defaults.py tries."""

from dataclasses import replace

from numpyro.distributions import Normal

import gpzoo as gz

model = replace(gz.zoo.model("classification"), mean=Normal(0.0, 2.25))
