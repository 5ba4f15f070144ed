"""The zoo's CO₂ model with a prior mean of 0 ppm."""

from dataclasses import replace

import gpzoo as gz

model = replace(gz.zoo.model("co2"), mean=0.0)
