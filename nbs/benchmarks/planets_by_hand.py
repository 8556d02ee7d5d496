"""The first EPRV3 survey by importance sampling about its main peak, with no code from bayesfc or its tutorial.

A point is the offset and the jitter and then, for each planet, ln P, the amplitude, sqrt(e) times the cosine and
the sine of omega, and the mean longitude. Other peaks could only add to an evidence.
"""

import numpy as np
from common import write_table
from scipy import special, stats

from bayesfc import data_folder

TIMES, SEEN, ERRORS = np.loadtxt(data_folder("eprv3") / "rvs_0001.txt", unpack=True)
LAG, T = TIMES[:, None] - TIMES, TIMES - TIMES.mean()
SPOTS = 3 * np.exp(-2 * np.sin(np.pi * LAG / 20) ** 2 - LAG**2 / 5000)
VARIANCES, MODES = np.linalg.eigh(SPOTS + np.diag(ERRORS**2))


def orbit(log_period, amplitude, e, omega, longitude):
    mean = (2 * np.pi * T / np.exp(log_period) + longitude - omega) % (2 * np.pi)
    angle = mean + 0.85 * e * np.sign(np.sin(mean))
    for _ in range(6):
        angle -= (angle - e * np.sin(angle) - mean) / (1 - e * np.cos(angle))
    true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(angle / 2))
    return amplitude * (np.cos(true + omega) + e * np.cos(omega))


def log_posterior(x):
    residual, jitter = SEEN - x[:, :1], x[:, 1:2]
    prior = (jitter > 0) / 2000 / ((1 + np.abs(jitter)) * np.log(100))
    for first in range(2, x.shape[1], 5):
        log_period, amplitude, h, k, longitude = x[:, first : first + 5].T[:, :, None]
        e = np.minimum(h * h + k * k, 0.97)
        prior *= (amplitude > 0) * (e < 0.97) / np.log(8000) / ((1 + np.abs(amplitude)) * np.log(1000))
        prior *= stats.rayleigh.pdf(e, scale=0.2) / (2 * np.pi**2)
        residual = residual - orbit(log_period, amplitude, e, np.arctan2(k, h), longitude)
    variance = VARIANCES + jitter**2
    return np.log(prior[:, 0] + 1e-300) - ((residual @ MODES) ** 2 / variance + np.log(variance)).sum(1) / 2


def next_planet(fitted):
    """The highest peak of the periodogram once the `fitted` curves are removed, which it joins."""
    frequencies, whiten = np.linspace(0.002, 0.8, 20_000), MODES / np.sqrt(VARIANCES + 0.5)
    basis = np.linalg.qr((np.array(fitted) @ whiten).T).Q
    clean = whiten - whiten @ basis @ basis.T
    waves = np.array([f(2 * np.pi * np.outer(frequencies, T)) for f in (np.sin, np.cos)])
    cleaned = waves @ clean
    sizes = (products := cleaned @ (SEEN @ clean)) / (cleaned**2).sum(axis=2)
    best = (sizes * products).sum(axis=0).argmax()
    fitted.extend(waves[:, best])
    (a, b), frequency = sizes[:, best], frequencies[best]
    start = [-np.log(frequency), np.hypot(a, b), 0.05, 0.05, np.arctan2(-a, b)]
    return start, [1e-4 / frequency, 0.2, 0.25, 0.25, 0.1]


def log_evidence(centre, cov):
    for step in range(8):
        proposal = stats.multivariate_t(centre, cov, df=5, seed=step)
        x = proposal.rvs(3000 if step < 7 else 20_000)
        log_weights = log_posterior(x) - proposal.logpdf(x)
        shares = special.softmax(log_weights * min(1, 0.5 + step / 6))
        centre, cov = shares @ x, np.cov(x.T, aweights=shares + 1e-300)
    return special.logsumexp(log_weights, b=1 / len(x)), np.sqrt(shares @ shares)


if __name__ == "__main__":
    centre, widths, fitted = [SEEN.mean(), 0.7], [0.4, 0.15], [np.ones(len(T))]
    results = [log_evidence(centre, np.diag(widths) ** 2)]
    for _ in range(2):
        start, spread = next_planet(fitted)
        results.append(log_evidence(centre := centre + start, np.diag(widths := widths + spread) ** 2))
    values, errors = np.transpose(results)
    ratios = np.diff(values) + np.log([1, 2])  # two planets have two labellings
    cells = [f"{value:.2f} ± {error:.2f}" for value, error in zip(ratios, np.hypot(errors[1:], errors[:-1]))]
    write_table("planets_by_hand", [dict(zip(["one planet over none", "two over one"], cells))])
