"""The zoo's classifier, with a prior on the intercept that is ten times as wide as the default."""

from dataclasses import replace

from numpyro.distributions import Normal

import gpzoo as gz

model = replace(gz.zoo.model("classification"), mean=Normal(0.0, 22.5))
