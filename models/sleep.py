"""Reaction times of 18 subjects: a common curve, and for each subject a curve and a noise under common priors."""

import numpyro
import numpyro.distributions as dist

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk


def model():
    lengthscale = numpyro.sample("lengthscale", about(10))
    common = k.Matern(about(50), lengthscale, nu=1.5, name="common")
    own = k.Matern(about(40), lengthscale, nu=1.5, name="own") * k.Categorical(columns="subject")

    usual = numpyro.sample("usual_noise", about(20))
    spread = numpyro.sample("noise_spread", dist.HalfNormal(0.5))
    with numpyro.plate("subjects", 18):
        noise = numpyro.sample("noise", about(usual, spread))
    return gz.GP(common + own, lk.Gaussian(noise, by="subject"), mean=300.0)
