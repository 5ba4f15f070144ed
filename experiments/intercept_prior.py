"""Which prior suits a classifier's intercept? python experiments/intercept_prior.py

It scores full Bayes under several normal priors, on the tasks of amplitude_prior.py and by its method, and writes
results/intercept_prior.csv. The rule for the default: of the priors within 0.002 nats a row of the best mean log
density over the tasks, take the narrowest.
"""

from dataclasses import replace

from amplitude_prior import OUT, compare
from numpyro.distributions import Cauchy, Normal

import gpzoo as gz

if __name__ == "__main__":
    candidates = {f"Normal(0, {sd:g})": Normal(0.0, sd) for sd in (2.25, 4.5, 9.0, 22.5)}
    spanning = replace(gz.zoo.model("classification"), mean=Cauchy(0.0, 5.0))
    compare(spanning, "mean", candidates, OUT.with_name("intercept_prior.csv"))
