"""Pairs shaped like real experiments, with exact answers, that a ratio of mixtures learns badly or not at all."""

import numpy as np
from scipy import signal, special

from bayesfc.validation.suite import Problem


def midpoints(low, high, n):
    return low + (high - low) * (np.arange(n) + 0.5) / n


def log_mean(terms):
    return special.logsumexp(terms, axis=0) - np.log(len(terms))


def white(*shape):
    return lambda n, rng: rng.standard_normal((n, *shape))


def events(size=150, width=0.08):
    """A narrow line of unknown strength and place, in a list of events."""

    def line(n, rng):
        share, place = rng.uniform(0, 0.2, (n, 1)), rng.uniform(-1.5, 1.5, (n, 1))
        data = rng.standard_normal((n, size))
        return np.where(rng.random((n, size)) < share, place + width * data, data)

    def exact(data):
        terms = []
        for place in midpoints(-1.5, 1.5, 100):
            ratio = np.exp((data**2 - ((data - place) / width) ** 2) / 2) / width
            terms += [np.log1p(share * (ratio - 1)).sum(axis=1) for share in midpoints(0, 0.2, 12)]
        return log_mean(terms)

    return Problem(white(size), line, exact)


def oscillation(size=100):
    """A stationary series that rings at an unknown frequency."""

    def ringing(n, rng):
        r, angle, x = rng.uniform(0, 0.7, n), rng.uniform(0, np.pi, n), rng.standard_normal((size, n))
        for t in range(2, size):
            x[t] = 2 * r * np.cos(angle) * x[t - 1] - r**2 * x[t - 2] + np.sqrt(1 - r**2) * x[t]
        return np.ascontiguousarray(x.T)

    def exact(data):
        lags = np.stack([data[:, 2:], data[:, 1:-1], data[:, :-2]], axis=1)
        r, angle = (a.ravel() for a in np.meshgrid(midpoints(0, 0.7, 30), midpoints(0, np.pi, 60)))
        taps = np.column_stack([np.ones(len(r)), -2 * r * np.cos(angle), r**2]) / np.sqrt(1 - r**2)[:, None]
        products = lags @ lags.transpose(0, 2, 1)
        chi2 = np.einsum("ki,nij,kj->kn", taps, products, taps, optimize=True)
        return log_mean((products[:, 0, 0] - chi2 - (size - 2) * np.log(1 - r**2)[:, None]) / 2)

    return Problem(white(size), ringing, exact)


def volatility(size=100):
    """A series with no correlation, whose loud samples come in bursts."""

    def bursts(n, rng):
        memory, x = rng.uniform(0, 0.8, n), rng.standard_normal((size, n))
        for t in range(1, size):
            x[t] *= np.sqrt(1 - memory + memory * x[t - 1] ** 2)
        return np.ascontiguousarray(x.T)

    def exact(data):
        now, variances = data[:, 1:] ** 2, (1 - a + a * data[:, :-1] ** 2 for a in midpoints(0, 0.8, 40))
        return log_mean([(now - now / v - np.log(v)).sum(axis=1) / 2 for v in variances])

    return Problem(white(size), bursts, exact)


def hidden_state(size=200, rate=3.0, switch=0.1):
    """Counts from a source that flips between bright and faint, with the mean of a steady one."""

    def flipping(n, rng):
        state = (rng.integers(2, size=(n, 1)) + np.cumsum(rng.random((n, size)) < switch, axis=1)) % 2
        return rng.poisson(rate * (1 + rng.uniform(0, 0.5, (n, 1)) * (2 * state - 1)))

    def exact(data):
        depth = midpoints(0, 0.5, 25)[:, None]
        bright, total = np.full((25, len(data)), 0.5), 0
        for counts in data.T:
            up = bright * (1 + depth) ** counts * np.exp(-rate * depth)
            both = up + (1 - bright) * (1 - depth) ** counts * np.exp(rate * depth)
            bright, total = switch + (1 - 2 * switch) * up / both, total + np.log(both)
        return log_mean(total)

    return Problem(lambda n, rng: rng.poisson(rate, (n, size)), flipping, exact)


def field(side=16):
    """A smooth map whose sources have skewed heights, with the mean and the spectrum of a Gaussian one."""
    k = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
    beam = 1 / (1 + (k / 0.1) ** 2)

    def smoothed(maps, by=beam):
        return np.fft.ifft2(np.fft.fft2(maps) * by).real

    def skewed(n, rng):
        shape = 4 / rng.uniform(0.05, 0.8, (n, 1, 1)) ** 2
        return smoothed((rng.gamma(shape, size=(n, side, side)) - shape) / np.sqrt(shape))

    def exact(data):
        x, terms = smoothed(data, 1 / beam).reshape(len(data), -1), []
        for shape in 4 / midpoints(0.05, 0.8, 40) ** 2:
            y = np.maximum(shape + np.sqrt(shape) * x, 1e-300)
            density = (shape - 1) * np.log(y) - y - special.gammaln(shape) + np.log(2 * np.pi * shape) / 2
            terms.append((density + x**2 / 2).sum(axis=1))
        return log_mean(terms)

    return Problem(lambda n, rng: smoothed(white(side, side)(n, rng)), skewed, exact)


def pulse(size=1024):
    """A short wave packet, somewhere in a long record."""
    lag = np.arange(-15, 16)
    packet = np.exp(-0.5 * (lag / 4) ** 2) * np.cos(0.9 * lag)

    def somewhere(n, rng):
        data, start = rng.standard_normal((n, size)), rng.integers(size - 30, size=(n, 1))
        data[np.arange(n)[:, None], start + 15 + lag] += rng.uniform(0.5, 5, (n, 1)) * packet
        return data

    def exact(data):
        match = signal.fftconvolve(data, packet[None], "valid", axes=1).T
        return log_mean([log_mean(a * match - a**2 * (packet @ packet) / 2) for a in midpoints(0.5, 5, 24)])

    return Problem(white(size), somewhere, exact)


def period(size=60):
    """A sinusoid of unknown period on uneven times, in noise of unknown level."""
    t, frequencies = np.sort(np.random.default_rng(7).uniform(0, 100, size)), midpoints(0.02, 1, 600)
    phases = 2 * np.pi * frequencies[:, None] * t
    waves = np.stack([np.cos(phases), np.sin(phases)], axis=1)

    def jitter(n, rng):
        return rng.uniform(0.7, 1.5, (n, 1)) * rng.standard_normal((n, size))

    def planet(n, rng):
        chosen = waves[rng.integers(len(waves), size=n)]
        return np.einsum("nk,nkt->nt", rng.normal(0, 0.9, (n, 2)), chosen) + jitter(n, rng)

    def exact(data):
        power, axes = np.linalg.eigh(0.81 * waves @ waves.transpose(0, 2, 1))
        along = 0.81 * np.einsum("fkj,fkt,nt->fjn", axes, waves, data, optimize=True) ** 2
        null, gain = [], []
        for v in midpoints(0.7, 1.5, 24) ** 2:
            null.append(-(data**2).sum(axis=1) / (2 * v) - size / 2 * np.log(v))
            each = along / (v * (v + power))[..., None] - np.log1p(power / v)[..., None]
            gain.append(log_mean(each.sum(axis=1) / 2))
        return log_mean(np.add(null, gain)) - log_mean(null)

    return Problem(jitter, planet, exact)


def detectors(count=30, times=8):
    """A background of unknown strength, which correlates many detectors in a fixed pattern."""
    directions = np.random.default_rng(3).normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    strength, modes = np.linalg.eigh(np.exp(2 * (directions @ directions.T - 1)))

    def correlated(n, rng):
        scale = np.sqrt(1 + rng.uniform(0, 0.5, (n, 1, 1)) * (strength - 1))
        return (scale * rng.standard_normal((n, times, count))) @ modes.T

    def exact(data):
        power, variances = (
            ((data @ modes) ** 2).sum(axis=1),
            1 + midpoints(0, 0.5, 50)[:, None] * (strength - 1),
        )
        return log_mean(((1 - 1 / variances) @ power.T - times * np.log(variances).sum(axis=1)[:, None]) / 2)

    return Problem(white(times, count), correlated, exact)


def ring(size=60):
    """Events on a plane, of which some lie on a thin ring of unknown radius."""

    def ringed(n, rng):
        share, radius = rng.uniform(0, 0.4, (n, 1)), rng.uniform(0.8, 1.8, (n, 1))
        data = rng.standard_normal((n, size, 2))
        r = np.linalg.norm(data, axis=2)
        moved = np.where(rng.random((n, size)) < share, radius + 0.05 * rng.standard_normal((n, size)), r)
        return data * (moved / r)[..., None]

    def exact(data):
        r, terms = np.linalg.norm(data, axis=2), []
        for radius in midpoints(0.8, 1.8, 60):
            ratio = np.exp((r**2 - ((r - radius) / 0.05) ** 2) / 2) / (0.05 * np.sqrt(2 * np.pi) * r)
            terms += [np.log1p(share * (ratio - 1)).sum(axis=1) for share in midpoints(0, 0.4, 12)]
        return log_mean(terms)

    return Problem(white(size, 2), ringed, exact)


def _one_of(shapes, highest, shape):
    """One of many flat shapes, at an unknown height, in white noise."""

    def present(n, rng):
        chosen = rng.uniform(0, highest, (n, 1)) * shapes[rng.integers(len(shapes), size=n)]
        return chosen.reshape(n, *shape) + white(*shape)(n, rng)

    def exact(data):
        match, power = shapes @ data.reshape(len(data), -1).T, (shapes**2).sum(axis=1, keepdims=True)
        return log_mean([log_mean(a * match - a**2 * power / 2) for a in midpoints(0, highest, 30)])

    return Problem(white(*shape), present, exact)


def source(side=20):
    """A point source somewhere in a map."""
    places = np.indices((side, side)).reshape(2, -1).T
    return _one_of(np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / 2), 6, (side, side))


def transits(size=200):
    """Short dips of unknown period and phase in a light curve."""
    dips = [(np.arange(size) - start) % gap < 2 for gap in range(15, 60) for start in range(gap)]
    return _one_of(-np.array(dips, float), 3.5, (size,))


def coupling(size=120):
    """A series in which each sample leans on the product of the two before it."""

    def coupled(n, rng):
        strength, x = rng.uniform(0, 0.8, n), rng.standard_normal((size, n))
        for t in range(2, size):
            x[t] = strength * np.tanh(x[t - 1] * x[t - 2]) + np.sqrt(1 - strength**2 / 4) * x[t]
        return np.ascontiguousarray(x.T)

    def exact(data):
        now, lean, terms = data[:, 2:], np.tanh(data[:, 1:-1] * data[:, :-2]), []
        for a in midpoints(0, 0.8, 40):
            terms.append(
                (now**2 - (now - a * lean) ** 2 / (1 - a**2 / 4) - np.log1p(-(a**2) / 4)).sum(axis=1) / 2
            )
        return log_mean(terms)

    return Problem(white(size), coupled, exact)


USED_IN_DEVELOPMENT = (events, oscillation, volatility, hidden_state, field, pulse, period, detectors)
HARD = {make.__name__: make for make in (*USED_IN_DEVELOPMENT, ring, source, transits, coupling)}
