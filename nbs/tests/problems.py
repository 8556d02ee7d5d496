"""Small model pairs with exact answers, shared by the tests."""

import numpy as np
from scipy import special

import bayesfc as bf

X = np.linspace(-1, 1, 20)


def tilt_models(noise=1.0, spread=1.5):
    """A slope with a Gaussian prior, against noise alone."""
    m0 = bf.GaussianNoise(noise, len(X))
    return m0, bf.Signal(lambda slope: slope[:, None] * X, slope=bf.Gaussian(0, spread)) + m0


def tilt_log_k(data, noise=1.0, spread=1.5, x=X):
    power = (spread / noise) ** 2 * (x @ x)
    return (data @ x / noise) ** 2 / (x @ x) * power / (1 + power) / 2 - np.log1p(power) / 2


def tilt_chance(threshold, spread=1.5):
    """The exact chance that ln K exceeds `threshold` when M1 is true."""
    power = spread**2 * (X @ X)
    return special.chdtrc(1, np.maximum(2 * threshold + np.log1p(power), 0) / power)


def shifted(mean):
    """One unit Gaussian number about `mean`, as a plain function."""
    return lambda n, rng: mean + rng.standard_normal((n, 1))


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def error_where_it_matters(found, exact):
    return rms((found - exact)[np.abs(exact) < 20])
