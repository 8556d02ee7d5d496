"""Four pairs that are kept for the final table. Do not read them, or train on them, while working on a learner."""

import numpy as np
from scipy import fft, sparse, special
from structured_problems import Pair, Prior, autoregression, grid, in_batches, log_average, wavenumbers


def frozen_set(fineness=1, size=160):
    """Decay times, flavour tags and their dilutions: does the tags' asymmetry oscillate at an unknown rate?"""
    biases, depths = Prior(-0.15, 0.15, 6 * fineness), Prior(0.2, 0.85, 10 * fineness)
    frequencies = Prior(1, 6, 64 * fineness)

    def events(n, rng, bias, depth=0.0, frequency=0.0):
        bias, depth, frequency = (np.expand_dims(value, -1) for value in (bias, depth, frequency))
        time, dilution = rng.exponential(size=(n, size)), rng.uniform(0.5, 1, (n, size))
        asymmetry = bias + dilution * depth * np.sin(frequency * time)
        return np.stack([time, np.sign(asymmetry - rng.uniform(-1, 1, (n, size))), dilution], axis=2)

    def model(**priors):
        def simulate(n, rng):
            p = {name: prior.draw(n, rng) for name, prior in priors.items()}
            return events(n, rng, **p), p

        return simulate

    (bias, depth, frequency, weights), null_weights = grid(biases, depths, frequencies), biases.rule()[1]

    @in_batches(1)
    def exact(data):
        time, tag, dilution = data[0].T[..., None, None, None]
        null = 1 + tag * bias
        both = null + tag * dilution * np.sin(frequency * time) * depth
        z0 = log_average(np.log(null.prod(axis=0))[None], null_weights)
        return log_average(np.log(both.prod(axis=0))[None], weights) - z0

    return Pair(model(bias=biases), model(bias=biases, depth=depths, frequency=frequencies), exact, "set")


def frozen_series(fineness=1, size=240):
    """Counts at an unknown mean rate: does each event raise the rate for a while?"""
    rates, branchings = Prior(1, 2, 20 * fineness), Prior(0, 0.85, 16 * fineness)
    fadings = Prior(0.25, 0.8, 8 * fineness)

    def steady(n, rng):
        p = {"rate": rates.draw(n, rng)}
        return rng.poisson(p["rate"][:, None], (n, size)).astype(float), p

    def exciting(n, rng):
        p = {"rate": rates.draw(n, rng), "branching": branchings.draw(n, rng), "fading": fadings.draw(n, rng)}
        recent, counts = p["rate"], np.empty((n, size))
        for t in range(size):
            counts[:, t] = rng.poisson(p["rate"] + p["branching"] * (recent - p["rate"]))
            recent = recent + p["fading"] * (counts[:, t] - recent)
        return counts, p

    (rate, branching, fading, weights), null_weights = grid(rates, branchings, fadings), rates.rule()[1]

    @in_batches(16)
    def exact(data):
        data, recent, terms = data[..., None, None, None], rate, 0
        for counts in data.swapaxes(0, 1):
            expected = rate * (1 - branching) + branching * recent
            terms, recent = terms + counts * np.log(expected) - expected, recent + fading * (counts - recent)
        null = data.sum(axis=1) * np.log(rate) - size * rate
        return log_average(terms, weights) - log_average(null, null_weights)

    return Pair(steady, exciting, exact, "series")


def frozen_map(fineness=1, side=20):
    """A periodic map, smoothed on an unknown scale: is what was smoothed Gaussian, or has it heavy tails?"""
    scales, contrasts, share = Prior(0.7, 1.2, 28 * fineness), Prior(1, 3.2, 16 * fineness), 0.1
    kx, ky, counts = wavenumbers(side)

    def beam(scale):
        return 1 / (1 + 20 * scale[:, None, None] ** 2 * (kx**2 + ky**2))

    def smoothed(maps, scale):
        return fft.irfft2(fft.rfft2(maps) * beam(scale))

    def gaussian(n, rng):
        p = {"scale": scales.draw(n, rng)}
        return smoothed(rng.standard_normal((n, side, side)), p["scale"]), p

    def spotted(n, rng):
        p = {"scale": scales.draw(n, rng), "contrast": contrasts.draw(n, rng)}
        c = p["contrast"][:, None, None]
        widths = np.where(rng.random((n, side, side)) < share, c, 1) / np.sqrt(1 + share * (c**2 - 1))
        return smoothed(widths * rng.standard_normal((n, side, side)), p["scale"]), p

    (scale, contrast, weights), null_weights = grid(scales, contrasts), scales.rule()[1]
    beams, wide = beam(scale.ravel()), contrast**2 / (1 + share * (contrast**2 - 1))
    log_det = (counts * np.log(beams)).sum(axis=(1, 2))[:, None]

    @in_batches(1)
    def exact(data):
        half = fft.irfft2(fft.rfft2(data) / beams).reshape(len(beams), -1).T[..., None] ** 2 / 2
        over_wide = share + (1 - share) * contrast * np.exp(half * (1 - contrast**2) / wide)
        terms = np.log(over_wide).sum(axis=0) - half.sum(axis=0) / wide - side**2 / 2 * np.log(wide)
        null = log_average((-half.sum(axis=0) - log_det)[None], null_weights)
        return log_average((terms - log_det)[None], weights) - null

    return Pair(gaussian, spotted, exact, "map")


def frozen_feature(fineness=1, size=640):
    """A spectrum whose noise has an unknown memory: has it an absorption doublet, at an unknown place?"""
    memories, spread, window = Prior(0.2, 0.7, 20 * fineness), 4.5, np.arange(-8, 19)
    first, last = 10, size - 20

    def doublet(place):
        pixels = place.astype(int)[:, None] + window
        offset = pixels - place[:, None]
        return pixels, -np.exp(-((offset / 1.5) ** 2) / 2) - 0.5 * np.exp(-(((offset - 9) / 1.5) ** 2) / 2)

    def continuum(n, rng):
        p = {"memory": memories.draw(n, rng)}
        return autoregression(p["memory"], rng.standard_normal((n, size))), p

    def absorbed(n, rng):
        (data, p), place = continuum(n, rng), rng.uniform(first, last, n)
        (pixels, shape), depth = doublet(place), np.abs(rng.normal(0, spread, n))
        data[np.arange(n)[:, None], pixels] += depth[:, None] * shape
        return data, {**p, "place": place, "depth": depth}

    places, (memory, weights) = round(4 * fineness * (last - first)), memories.rule()
    pixels, shapes = doublet(first + (last - first) * (np.arange(places) + 0.5) / places)
    rows = np.repeat(np.arange(places), len(window))
    templates = sparse.csr_array((spread * shapes.ravel(), (rows, pixels.ravel())), (places, size))
    same, next_to = (shapes**2).sum(axis=1)[:, None], (shapes[:, 1:] * shapes[:, :-1]).sum(axis=1)[:, None]
    root = np.sqrt(1 + spread**2 * ((1 + memory**2) * same - 2 * memory * next_to))
    all_weights = np.tile(weights, places) / places

    @in_batches(1)
    def exact(data):
        x = data[0][:, None]
        squares = (1 - memory**2) * x[0] ** 2 + ((x[1:] - memory * x[:-1]) ** 2).sum(axis=0)
        null = (np.log1p(-(memory**2)) - squares) / 2
        neighbours = np.roll(x, 1, axis=0) + np.roll(x, -1, axis=0)  # no template reaches an end
        z = ((1 + memory**2) * (templates @ x) - memory * (templates @ neighbours)) / root
        gain = z**2 / 2 + special.log_ndtr(z) + np.log(2 / root)  # over the half-normal depth
        return log_average((null + gain)[None], all_weights) - log_average(null[None], weights)

    return Pair(continuum, absorbed, exact, "feature")


FROZEN = {make.__name__: make for make in (frozen_set, frozen_series, frozen_map, frozen_feature)}
