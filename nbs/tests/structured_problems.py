"""Pairs of plain simulators that return their parameters, on sets, series, maps, features and flat data.

Each has an exact ln K that uses nothing of bayesfc. `fineness` multiplies the nodes of every integral.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal, special, stats


class Pair(NamedTuple):
    m0: Callable  # simulate(n, rng) -> (data, {name: values})
    m1: Callable
    exact: Callable  # data -> ln K
    kind: str  # "set", "series", "map", "feature" or "flat"


class Prior(NamedTuple):
    """Uniform, with as many Gauss-Legendre nodes as its integral needs."""

    low: float
    high: float
    nodes: float

    def draw(self, n, rng):
        return rng.uniform(self.low, self.high, n)

    def rule(self):
        x, weights = special.roots_legendre(round(self.nodes))
        return self.low + (self.high - self.low) * (x + 1) / 2, weights / 2


def grid(*priors):
    """Each prior's nodes, on an axis of its own, and then the flat weights of the whole grid."""
    nodes, weights = zip(*(prior.rule() for prior in priors))
    return *np.ix_(*nodes), np.prod(np.meshgrid(*weights, indexing="ij"), axis=0).ravel()


def log_average(terms, weights):
    """The log of the weighted sum of exp(terms), over all axes but the first."""
    terms = terms.reshape(len(terms), -1)
    top = terms.max(axis=1, keepdims=True)
    return top[:, 0] + np.log(np.exp(np.maximum(terms - top, -100)) @ weights)


def in_batches(size):
    """Bound the memory of a function of many rows."""

    def wrap(function):
        def whole(data):
            data = np.asarray(data, float)
            return np.concatenate([function(data[i : i + size]) for i in range(0, len(data), size)])

        return whole

    return wrap


def gaussian_evidence(variances, weights, counts=1):
    """ln Z from the summed squares of independent modes, `counts` in each, given their variances on a grid."""
    variances = variances.reshape(len(weights), -1)
    slopes, constants = -0.5 / variances.T, -0.5 * (counts * np.log(variances)).sum(axis=1)
    return lambda power: log_average(power.reshape(len(power), -1) @ slopes + constants, weights)


def wavenumbers(side):
    """Those of a real map's transform, and the number of real modes for which each stands."""
    ky, kx = np.meshgrid(fft.fftfreq(side), fft.rfftfreq(side), indexing="ij")
    return kx, ky, np.where((kx == 0) | (kx == 0.5), 1, 2)


def gaussian_maps(n, spectrum, rng):
    side = spectrum.shape[-2]
    return fft.irfft2(fft.rfft2(rng.standard_normal((n, side, side))) * np.sqrt(spectrum))


def autoregression(memory, kicks):
    """AR(1) series along the rows, whose first samples have the stationary variance."""
    x = kicks.T.copy()
    x[0] /= np.sqrt(1 - memory**2)
    for t in range(1, len(x)):
        x[t] += memory * x[t - 1]
    return np.ascontiguousarray(x.T)


def decays(fineness=1):
    """The energies of a varying number of events, padded with zeros: is there a line on the falling spectrum?"""
    slots, width, shape, mean = 200, 0.1, 40, 70  # the background's rate has a gamma prior
    scales, places = Prior(1, 1.6, 10 * fineness), Prior(1, 3, 64 * fineness)
    excesses = Prior(0, 0.4, 10 * fineness)

    def listed(energies, counts):
        return np.where(np.arange(slots) < counts[:, None], energies, 0)

    def background(n, rng):
        p = {"rate": rng.gamma(shape, mean / shape, n), "scale": scales.draw(n, rng)}
        return listed(p["scale"][:, None] * rng.exponential(size=(n, slots)), rng.poisson(p["rate"])), p

    def line(n, rng):
        p = {"rate": rng.gamma(shape, mean / shape, n), "scale": scales.draw(n, rng)}
        p |= {"place": places.draw(n, rng), "excess": excesses.draw(n, rng)}
        rate, scale, place, excess = (values[:, None] for values in p.values())
        in_line = rng.random((n, slots)) < excess / (1 + excess)
        energies = np.where(
            in_line, place + width * rng.standard_normal((n, slots)), scale * rng.exponential(size=(n, slots))
        )
        return listed(energies, rng.poisson(rate * (1 + excess))[:, 0]), p

    (scale, place, excess, weights), null_weights = grid(scales, places, excesses), scales.rule()[1]

    @in_batches(1)
    def exact(data):
        x = data[data > 0][:, None, None, None]
        null = -x.sum() / scale - len(x) * np.log(scale)
        ratio = scale * np.exp(x / scale) * np.exp(-0.5 * ((x - place) / width) ** 2)
        gain = np.log((1 + ratio * (excess / (width * np.sqrt(2 * np.pi)))).prod(axis=0))
        gain -= (len(x) + shape) * np.log1p(excess / (1 + shape / mean))
        return log_average((null + gain)[None], weights) - log_average(null[None], null_weights)

    return Pair(background, line, exact, "set")


def neutrinos(fineness=1, size=120):
    """Events with two offsets, a log energy and an angular error: do some come from a source at the centre?"""
    slopes, indices = Prior(2.2, 3.2, 12 * fineness), Prior(1, 2, 8 * fineness)
    shares, field = Prior(0, 0.28, 16 * fineness), 2.0

    def events(slope, index, share, rng):
        n = len(slope)
        near, error = rng.random((n, size)) < share, rng.uniform(0.3, 1.2, (n, size))
        offsets = np.where(near, error, field) * rng.standard_normal((2, n, size))
        energy = rng.exponential(size=(n, size)) / np.where(near, index, slope)
        return np.stack([*offsets, energy, error], axis=2)

    def atmosphere(n, rng):
        p = {"slope": slopes.draw(n, rng)}
        return events(p["slope"][:, None], 1, 0, rng), p

    def source(n, rng):
        p = {"slope": slopes.draw(n, rng), "index": indices.draw(n, rng), "share": shares.draw(n, rng)}
        return events(*(values[:, None] for values in p.values()), rng), p

    (slope, index, share, weights), null_weights = grid(slopes, indices, shares), slopes.rule()[1]

    @in_batches(1)
    def exact(data):
        x, y, energy, error = data[0].T[..., None, None, None]
        null = size * np.log(slope) - slope * energy.sum()
        near = (field / error) ** 2 * np.exp((x**2 + y**2) * (field**-2 - error**-2) / 2)
        ratio = near * index / slope * np.exp((slope - index) * energy)
        gain = np.log((1 + share * (ratio - 1)).prod(axis=0))
        return log_average((null + gain)[None], weights) - log_average(null[None], null_weights)

    return Pair(atmosphere, source, exact, "set")


def quasi_period(fineness=1, size=256):
    """A light curve with red noise of unknown strength: is there a broad peak in its spectrum? It wraps round."""
    reds, centres = Prior(2, 12, 12 * fineness), Prior(0.08, 0.4, 80 * fineness)
    heights, f = Prior(0, 10, 20 * fineness), fft.rfftfreq(size)
    counts = np.where((f == 0) | (f == 0.5), 1, 2)

    def spectrum(red, centre=0.0, height=0.0):
        red, centre, height = (np.expand_dims(value, -1) for value in (red, centre, height))
        return 1 + red / (1 + (f / 0.04) ** 2) + height / (1 + ((f - centre) / 0.012) ** 2)

    def model(**priors):
        def simulate(n, rng):
            p = {name: prior.draw(n, rng) for name, prior in priors.items()}
            return fft.irfft(fft.rfft(rng.standard_normal((n, size))) * np.sqrt(spectrum(**p))), p

        *nodes, weights = grid(*priors.values())
        return simulate, gaussian_evidence(spectrum(*nodes), weights, counts)

    (m0, z0), (m1, z1) = model(red=reds), model(red=reds, centre=centres, height=heights)

    @in_batches(64)
    def exact(data):
        power = counts * np.abs(fft.rfft(data, norm="ortho")) ** 2
        return z1(power) - z0(power)

    return Pair(m0, m1, exact, "series")


def blinking(fineness=1, size=200):
    """Photon counts at an unknown mean rate: does the emitter fall into a dim state, for a quarter of the time?"""
    rates, depths = Prior(3, 5, 24 * fineness), Prior(0, 0.85, 24 * fineness)
    recoveries = Prior(0.05, 0.3, 7 * fineness)

    def steady(n, rng):
        p = {"rate": rates.draw(n, rng)}
        return rng.poisson(p["rate"][:, None], (n, size)).astype(float), p

    def blinks(n, rng):
        p = {"rate": rates.draw(n, rng), "depth": depths.draw(n, rng), "recovery": recoveries.draw(n, rng)}
        dim, counts = rng.random(n) < 0.25, np.empty((n, size))
        for t in range(size):
            counts[:, t] = rng.poisson(p["rate"] * (1 - p["depth"] * dim) / (1 - p["depth"] / 4))
            dim ^= rng.random(n) < p["recovery"] * np.where(dim, 1, 1 / 3)
        return counts, p

    *nodes, weights = grid(rates, depths, recoveries)
    rate, depth, recovery = (values.ravel() for values in np.broadcast_arrays(*nodes))
    bright, (null_rate, null_weights) = rate / (1 - depth / 4), rates.rule()

    @in_batches(8)
    def exact(data):
        odds = (1 - depth) ** np.arange(data.max() + 1)[:, None] * np.exp(bright * depth)
        dim, lit, total = 0.25, 0.75, data.sum(axis=1, keepdims=True)
        for counts in data.T.astype(int):  # the forward algorithm, over the bright state's likelihood
            dim = dim * odds[counts]
            flow = recovery * (dim - lit / 3)
            dim, lit = dim - flow, lit + flow
        null = log_average(total * np.log(null_rate) - size * null_rate, null_weights)
        return log_average(total * np.log(bright) - size * bright + np.log(dim + lit), weights) - null

    return Pair(steady, blinks, exact, "series")


def shots(fineness=1, size=300):
    """Flicker with an unknown memory: is it Gaussian, or partly driven by shots, with the same spectrum?"""
    memories, heights, chance = Prior(0.5, 0.9, 24 * fineness), Prior(1, 3.6, 20 * fineness), 0.05

    def rest(height):
        return np.sqrt(1 - chance * (1 - chance) * height**2)

    def gaussian(n, rng):
        p = {"memory": memories.draw(n, rng)}
        return autoregression(p["memory"], rng.standard_normal((n, size))), p

    def shot(n, rng):
        p = {"memory": memories.draw(n, rng), "height": heights.draw(n, rng)}
        height, fired = p["height"][:, None], rng.random((n, size)) < chance
        kicks = height * (fired - chance) + rest(height) * rng.standard_normal((n, size))
        return autoregression(p["memory"], kicks), p

    (memory, height, weights), null_weights = grid(memories, heights), memories.rule()[1]
    variance = rest(height) ** 2

    @in_batches(1)
    def exact(data):
        x, start = data[0][:, None, None], np.sqrt(1 - memory**2)
        kicks = np.concatenate([x[:1] * start, x[1:] - memory * x[:-1]])
        squares = (kicks**2).sum(axis=0)
        quiet = squares + 2 * chance * height * kicks.sum(axis=0) + size * (chance * height) ** 2
        odds = np.exp(height / variance * (kicks + (chance - 0.5) * height))
        terms = np.log(1 - chance + chance * odds).sum(axis=0) - quiet / (2 * variance)
        terms += np.log(start) - size / 2 * np.log(variance)
        return log_average(terms[None], weights) - log_average(
            (np.log(start) - squares / 2)[None], null_weights
        )

    return Pair(gaussian, shot, exact, "series")


def skewed_field(fineness=1, side=24):
    """A periodic map with an unknown spectral slope: is it Gaussian, or a local, skewed function of such a map?"""
    slopes, skews = Prior(1, 2, 24 * fineness), Prior(0, 0.38, 20 * fineness)
    (kx, ky, counts), offset = wavenumbers(side), stats.norm.expect(lambda g: np.hypot(1, g))

    def spectrum(slope):
        power = np.exp(-slope[:, None, None] / 2 * np.log(kx**2 + ky**2 + 0.1**2))
        return power * side**2 / (counts * power).sum(axis=(1, 2), keepdims=True)

    def gaussian(n, rng):
        p = {"slope": slopes.draw(n, rng)}
        return gaussian_maps(n, spectrum(p["slope"]), rng), p

    def skewed(n, rng):
        (g, p), skew = gaussian(n, rng), skews.draw(n, rng)
        return g + skew[:, None, None] * (np.sqrt(1 + g**2) - offset), {**p, "skew": skew}

    (slope, slope_weights), (skew, weights) = slopes.rule(), skews.rule()
    evidence, s = gaussian_evidence(spectrum(slope), slope_weights, counts.ravel()), skew[:, None, None]

    def log_density(g):
        return evidence(counts * np.abs(fft.rfft2(g, norm="ortho")) ** 2)

    @in_batches(1)
    def exact(data):
        y = data + s * offset
        g = (y - s * np.sqrt(y**2 + 1 - s**2)) / (1 - s**2)
        stretch = np.log1p(s * g / np.sqrt(1 + g**2)).sum(axis=(1, 2))
        return log_average((log_density(g) - stretch)[None], weights) - log_density(data)

    return Pair(gaussian, skewed, exact, "map")


def sheared_field(fineness=1, side=32):
    """A noisy periodic map of a field of unknown power: is the field stretched along an unknown direction?"""
    powers, shears = Prior(15, 40, 16 * fineness), Prior(0, 0.8, 20 * fineness)
    angles, (kx, ky, counts) = Prior(0, np.pi, 64 * fineness), wavenumbers(side)
    # The highest wavenumber has no sign, so it has no cross term.
    plus, cross = kx**2 - ky**2, 2 * kx * ky * (kx < 0.5) * (ky > -0.5)

    def spectrum(power, shear=0.0, angle=0.0):
        power, shear, angle = (np.expand_dims(value, (-1, -2)) for value in (power, shear, angle))
        along = np.cos(2 * angle) * plus + np.sin(2 * angle) * cross
        return 1 + power / (1 + (np.cosh(shear) * (kx**2 + ky**2) + np.sinh(shear) * along) / 0.15**2) ** 2

    def model(**priors):
        def simulate(n, rng):
            p = {name: prior.draw(n, rng) for name, prior in priors.items()}
            return gaussian_maps(n, spectrum(**p), rng), p

        *nodes, weights = grid(*priors.values())
        return simulate, gaussian_evidence(spectrum(*nodes), weights, counts.ravel())

    (m0, z0), (m1, z1) = model(power=powers), model(power=powers, shear=shears, angle=angles)

    @in_batches(64)
    def exact(data):
        power = counts * np.abs(fft.rfft2(data, norm="ortho")) ** 2
        return z1(power) - z0(power)

    return Pair(m0, m1, exact, "map")


def chirp(fineness=1, size=1024):
    """A record of red noise of unknown level: does it hold a short chirp, of unknown place, height and phase?"""
    levels, memory, spread, length = Prior(0.8, 1.25, 40 * fineness), 0.8, 1.6, 64
    t = np.arange(length)
    wave = np.sin(np.pi * (t + 0.5) / length) ** 2 * np.exp(1j * (0.3 * t + 0.008 * t**2))

    def noise(n, rng):
        p = {"level": levels.draw(n, rng)}
        return p["level"][:, None] * autoregression(memory, rng.standard_normal((n, size))), p

    def merger(n, rng):
        (data, p), start = noise(n, rng), rng.integers(1, size - length, n)
        height, phase = rng.rayleigh(spread, n), rng.uniform(0, 2 * np.pi, n)
        data[np.arange(n)[:, None], start[:, None] + t] += (
            (height * np.exp(1j * phase))[:, None] * wave
        ).real
        return data, {**p, "start": start.astype(float), "height": height, "phase": phase}

    whitened = spread * np.array([np.convolve(part, [1, -memory]) for part in (wave.real, wave.imag)])
    (power, axes), (level, weights) = np.linalg.eigh(whitened @ whitened.T), levels.rule()
    variance, places = level[:, None] ** 2, size - length - 1

    @in_batches(1)
    def exact(data):
        kicks = signal.lfilter([1, -memory], 1, data[0])
        kicks[0] *= np.sqrt(1 - memory**2)
        null = -(kicks @ kicks) / (2 * level**2) - size * np.log(level)
        along = (axes.T @ whitened @ sliding_window_view(kicks[1:], length + 1).T) ** 2
        terms = (0.5 / (variance * (variance + power))) @ along  # both quadratures are Gaussian
        gain = log_average(terms, np.full(places, 1 / places)) - np.log1p(power / variance).sum(axis=1) / 2
        return log_average((null + gain)[None], weights) - log_average(null[None], weights)

    return Pair(noise, merger, exact, "feature")


def flare(fineness=1, size=512):
    """Counts at an unknown rate: is there a flare, of unknown place, height and decay time?"""
    heights, times = Prior(0.3, 4, 16 * fineness), Prior(2, 8, 6 * fineness)
    shape, mean, t = 16, 4, np.arange(40)  # the rate has a gamma prior
    places = size - len(t) + 1

    def quiet(n, rng):
        p = {"rate": rng.gamma(shape, mean / shape, n)}
        return rng.poisson(p["rate"][:, None], (n, size)).astype(float), p

    def flaring(n, rng):
        (data, p), start = quiet(n, rng), rng.integers(places, size=n)
        p |= {"start": start.astype(float), "height": heights.draw(n, rng), "decay": times.draw(n, rng)}
        extra = (p["rate"] * p["height"])[:, None] * np.exp(-t / p["decay"][:, None])
        data[np.arange(n)[:, None], start[:, None] + t] += rng.poisson(extra)
        return data, p

    height, decay, weights = grid(heights, times)
    profiles = (height[..., None] * np.exp(-t / decay[..., None])).reshape(-1, len(t))
    filters, cost = np.log1p(profiles), np.log1p(profiles.sum(axis=1) / (size + shape / mean))

    @in_batches(1)
    def exact(data):
        match = log_average(filters @ sliding_window_view(data[0], len(t)).T, np.full(places, 1 / places))
        return log_average((match - (data.sum() + shape) * cost)[None], weights)

    return Pair(quiet, flaring, exact, "feature")


def cluster(fineness=1, side=24):
    """A periodic map of correlated noise of unknown level: is there a cold spot, of unknown place and size?"""
    depths, radii = Prior(1, 10, 16 * fineness), Prior(0.8, 2, 6 * fineness)
    (kx, ky, counts), shape = wavenumbers(side), 25  # one over the squared level has a gamma prior, of mean 1
    spectrum = 1 + 40 / (1 + (kx**2 + ky**2) / 0.06**2) ** 2

    def spots(radius, row, column):
        dy, dx = (
            (np.arange(side) - np.reshape(at, (-1, 1)) + side // 2) % side - side // 2 for at in (row, column)
        )
        return -((1 + (dy[:, :, None] ** 2 + dx[:, None] ** 2) / radius[:, None, None] ** 2) ** -1.5)

    def sky(n, rng):
        p = {"level": rng.gamma(shape, 1 / shape, n) ** -0.5}
        return p["level"][:, None, None] * gaussian_maps(n, spectrum, rng), p

    def shadowed(n, rng):
        (data, p), (row, column) = sky(n, rng), rng.integers(side, size=(2, n)).astype(float)
        p |= {"depth": depths.draw(n, rng), "radius": radii.draw(n, rng), "row": row, "column": column}
        return data + p["depth"][:, None, None] * spots(p["radius"], row, column), p

    def squares(modes):
        return (counts * np.abs(modes) ** 2 / spectrum).sum(axis=(1, 2))[:, None] / side**2

    depth, radius, weights = grid(depths, radii)
    templates, weights = fft.rfft2(spots(radius.ravel(), 0, 0)), np.repeat(weights, side**2) / side**2
    depth, norms = depth[..., None], squares(templates)

    @in_batches(1)
    def exact(data):
        modes = fft.rfft2(data)
        match = fft.irfft2(modes * templates.conj() / spectrum).reshape(len(templates), -1)
        change = depth * (depth * norms - 2 * match) / (2 * shape + squares(modes))
        return log_average(-(shape + side**2 / 2) * np.log1p(change)[None], weights)

    return Pair(sky, shadowed, exact, "feature")


def orbit(fineness=1, size=48):
    """Velocities from two seasons, with unequal errors, an offset and jitter: is there a circular orbit?"""
    fixed, spread, offsets = np.random.default_rng(11), 2.2, 3.0
    t = np.sort(fixed.uniform(0, 60, size) + 100 * fixed.integers(2, size=size))
    errors, jitters = fixed.uniform(0.7, 1.8, size), Prior(0.3, 2.5, 20 * fineness)
    log_periods = np.log([2.5, 60])

    def star(n, rng):
        p = {"offset": rng.normal(0, offsets, n), "jitter": jitters.draw(n, rng)}
        return p["offset"][:, None] + np.hypot(errors, p["jitter"][:, None]) * rng.standard_normal(
            (n, size)
        ), p

    def planet(n, rng):
        (data, p), period = star(n, rng), np.exp(rng.uniform(*log_periods, n))
        height, phase = rng.rayleigh(spread, n), rng.uniform(0, 2 * np.pi, n)
        data += height[:, None] * np.cos(2 * np.pi * t / period[:, None] + phase[:, None])
        return data, {**p, "period": period, "height": height, "phase": phase}

    f, by_period = Prior(*np.exp(-log_periods[::-1]), 1500 * fineness).rule()
    by_period, (jitter, weights) = by_period / f / (by_period / f).sum(), jitters.rule()
    waves = spread * np.stack([part(2 * np.pi * f[:, None] * t) for part in (np.cos, np.sin)], axis=1)
    # The offset and both quadratures are Gaussian, so they are integrated in closed form.
    covariance = offsets**2 + np.eye(size) * (errors**2 + jitter[:, None, None] ** 2)
    precision, log_det = np.linalg.inv(covariance), np.linalg.slogdet(covariance)[1]
    weighted = waves @ precision[:, None]
    root = np.linalg.cholesky(np.eye(2) + weighted @ waves.transpose(0, 2, 1))
    filters = np.moveaxis(np.linalg.solve(root, weighted), 2, 0).reshape(-1, size)
    cost = np.log(root[..., 0, 0] * root[..., 1, 1])

    @in_batches(16)
    def exact(data):
        null = -(((data @ precision) * data).sum(axis=2).T + log_det) / 2
        gain = ((data @ filters.T).reshape(len(data), 2, *cost.shape) ** 2).sum(axis=1) / 2 - cost
        both = log_average(null[..., None] + gain, np.outer(weights, by_period).ravel())
        return both - log_average(null, weights)

    return Pair(star, planet, exact, "flat")


def pulsars(fineness=1, count=30, modes=12):
    """Fourier amplitudes of unequal pulsars' residuals: has their common red noise the Hellings-Downs pattern?"""
    fixed = np.random.default_rng(12)
    directions, errors = (
        stats.uniform_direction(3).rvs(count, random_state=fixed),
        fixed.uniform(0.5, 2, count),
    )
    x = np.clip((1 - directions @ directions.T) / 2, 0, 1)
    hellings_downs = 0.5 + 1.5 * special.xlogy(x, x) - x / 4 + np.eye(count) / 2
    log_heights, indices = Prior(-0.7, 1.8, 64 * fineness), Prior(3, 5, 24 * fineness)
    harmonic = 1 + np.arange(modes)[:, None] // 2  # a sine and a cosine at each

    def model(pattern):
        strength, axes = np.linalg.eigh(pattern / np.outer(errors, errors))

        def variances(log_height, index):
            return (
                1
                + np.exp(2 * log_height[..., None, None])
                * (harmonic / 2) ** -index[..., None, None]
                * strength
            )

        def simulate(n, rng):
            p = {"log_height": log_heights.draw(n, rng), "index": indices.draw(n, rng)}
            return errors * ((np.sqrt(variances(**p)) * rng.standard_normal((n, modes, count))) @ axes.T), p

        *nodes, weights = grid(log_heights, indices)
        evidence = gaussian_evidence(variances(*nodes), weights)
        return simulate, lambda data: evidence((data / errors @ axes) ** 2)

    (m0, z0), (m1, z1) = model(np.eye(count)), model(hellings_downs)
    return Pair(m0, m1, in_batches(256)(lambda data: z1(data) - z0(data)), "flat")


PAIRS = {
    make.__name__: make
    for kind in (
        (decays, neutrinos),
        (quasi_period, blinking, shots),
        (skewed_field, sheared_field),
        (chirp, flare, cluster),
        (orbit, pulsars),
    )
    for make in kind
}
