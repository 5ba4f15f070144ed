"""Print the reference in fixtures/co2_long_nuts.json: the zoo's CO₂ posterior by 24,000 draws of NUTS.

NUTS seldom enters the thin arm where the noise vanishes. So the noise gets a prior that favours the arm, and the draws
are weighted back to the zoo's. Each standard error comes from 24 batches of consecutive draws.
"""

import dataclasses
import json

import numpy as np
from scipy import stats

import gpzoo as gz

ARM = 0.135

if __name__ == "__main__":
    data, model = gz.zoo.dataset("co2"), gz.zoo.model("co2")
    tilted = dataclasses.replace(model, likelihood=gz.likelihoods.Gaussian(gz.about(0.04, 0.8)))
    fit = gz.fit(tilted, data.x, data.y, draws=6000, warmup=300, target_accept=0.9)
    logs = {name: np.log(draws.values).reshape(24, -1) for name, draws in fit.to_arviz()["posterior"].items()}
    weights = stats.norm.pdf(logs["noise"], np.log(0.2)) / stats.norm.pdf(logs["noise"], np.log(0.04), 0.8)
    found = {}
    for name, values in (logs | {"in the arm": logs["noise"] < np.log(ARM)}).items():
        mean = np.average(values, weights=weights)
        error = (weights * (values - mean)).mean(1).std(ddof=1) / weights.mean() / np.sqrt(24)
        found[name] = {"mean": round(mean, 5), "error": round(error, 5)}
    print(json.dumps(found, indent=1))
