"""Pairs of models with likelihoods, and their ln K by closed forms and quadrature that use nothing of bayesfc.

`exact(data, fineness=1)` takes rows of data, and is good to 0.01 for ln K in -20 to 20. `fineness` multiplies the
nodes along every axis. Each call builds its grid anew, so pass many rows at once.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import bayesfc as bf

TURN = 2 * np.pi


class Problem(NamedTuple):
    m0: bf.Model
    m1: bf.Model
    exact: Callable


# An axis is the nodes along one parameter, and the share of its prior that each stands for.


def uniform(low, high, n):
    """Gauss-Legendre panels, which stay accurate where a peak is cut by the edge of the prior."""
    panels = math.ceil(n / 48)
    x, weights = np.polynomial.legendre.leggauss(math.ceil(n / panels))
    u = (np.arange(panels)[:, None] + (x + 1) / 2).ravel() / panels
    return low + (high - low) * u, np.tile(weights, panels) / (2 * panels)


def log_uniform(low, high, n):
    x, weights = uniform(np.log(low), np.log(high), n)
    return np.exp(x), weights


def periods(low, high, n):
    """A log-uniform prior, with nodes spaced by frequency, in which all peaks are equally wide."""
    frequency, weights = uniform(1 / high, 1 / low, n)
    return 1 / frequency, weights * (1 / low - 1 / high) / (frequency * np.log(high / low))


def angles(n):
    n = math.ceil(n)
    return TURN * np.arange(n) / n, np.full(n, 1 / n)


def mesh(**axes):
    """Every combination of the nodes, as named columns, and their weights."""
    columns, weights = (np.meshgrid(*part, indexing="ij") for part in zip(*axes.values()))
    return {name: column.ravel() for name, column in zip(axes, columns)}, np.prod(weights, axis=0).ravel()


def log_sum(terms, weights):
    """The log of the weighted sum of exp(terms) over the last axis."""
    top = terms.max(axis=-1, keepdims=True)
    return top[..., 0] + np.log(np.exp(np.maximum(terms - top, -100)) @ weights)


def in_blocks(function, data, size=64):
    return np.concatenate([function(data[i : i + size]) for i in range(0, len(data), size)])


def integral(at, data, chunk=1024, **axes):
    """ln Z of each row, where `at(**nodes)(rows)` is ln L, of shape (rows, nodes)."""
    (columns, weights), total = mesh(**axes), -np.inf
    for part in (slice(i, i + chunk) for i in range(0, len(weights), chunk)):
        log_l, share = at(**{name: column[part] for name, column in columns.items()}), weights[part]
        total = np.logaddexp(total, in_blocks(lambda rows, f=log_l, w=share: log_sum(f(rows), w), data))
    return total


# Each ln L is a function of rows of data, and leaves out the factors that both models share.


def linear(slopes, constant):
    return lambda rows: rows @ slopes.T + constant


def white(mean):
    return linear(mean, -(mean**2).sum(axis=1) / 2)


def poisson(rate):
    return linear(np.log(rate), -rate.sum(axis=1))


def gaussian(mean, sigma):
    weights, constant = sigma**-2.0, -((mean / sigma) ** 2 / 2 + np.log(sigma)).sum(axis=1)
    log_l = linear(np.hstack([mean * weights, -weights / 2]), constant)
    return lambda rows: log_l(np.hstack([rows, rows**2]))


def log_between(low, high):
    """The log of a unit normal's mass between two bounds, or about -690 if that is smaller."""
    sign = np.where(low > 0, -1, 1)
    return np.log(np.abs(special.ndtr(sign * high) - special.ndtr(sign * low)) + 1e-300)


def gaussian_amplitudes(shapes, precision):
    """Integrate out the multiples of (nodes, k, channels) shapes in unit noise, under normal priors about zero.

    ln Z is half the squared length of `filters @ data`, less the log of `diagonal`'s product, plus a constant.
    """
    root = np.linalg.cholesky(shapes @ shapes.transpose(0, 2, 1) + np.diag(precision))
    filters = np.linalg.inv(root) @ shapes
    return np.ascontiguousarray(filters.transpose(1, 2, 0)), np.einsum("nkk->kn", root)


def bump(x, place, width):
    return np.exp(-0.5 * ((x - place[:, None]) / width) ** 2)


def sinusoid():
    """A period among 2,000 independent frequencies, at 60 uneven times."""
    t = np.sort(np.random.default_rng(1).uniform(0, 1000, 60))

    def wave(amp, period, phase):
        return amp[:, None] * np.sin(TURN * t / period[:, None] + phase[:, None])

    def exact(data, fineness=1):
        period, share = periods(0.5, 500, 30_000 * fineness)
        sin, cos = np.sin(TURN * t[:, None] / period), np.cos(TURN * t[:, None] / period)
        powers = np.array([(sin * sin).sum(0), (sin * cos).sum(0), (cos * cos).sum(0)])
        amps, amp_share = log_uniform(0.4, 2.5, 20 * fineness)
        nodes, weights = mesh(amp=(amps, amp_share), phase=angles(36 * fineness))
        a, b = nodes["amp"] * np.cos(nodes["phase"]), nodes["amp"] * np.sin(nodes["phase"])
        slopes, quantiles = np.array([a, b, -a * a / 2, -a * b, -b * b / 2]), int(500 * fineness**2)
        # Were the sine and cosine orthogonal, the integral over amplitude and phase would be this table.
        z = np.arange(0, 30, 0.01)[:, None] * 30**0.5
        table = log_sum(np.log(special.i0e(amps * z)) + amps * z - 15 * amps**2, amp_share)

        def one(s, c):
            length = np.sqrt((s * s * powers[2] - 2 * s * c * powers[1] + c * c * powers[0]) / determinant)
            rough = table[(100 * length).astype(int)]
            # The true integral corrects it, at even quantiles of the rough posterior in period.
            mass = np.cumsum(share * np.exp(rough - rough.max()))
            wanted = np.searchsorted(mass, (np.arange(quantiles) + 0.5) / quantiles * mass[-1])
            k, repeats = np.unique(wanted, return_counts=True)
            true = log_sum(np.vstack([s[k], c[k], powers[:, k]]).T @ slopes, weights)
            return rough.max() + np.log(mass[-1]) + log_sum(true - rough[k], repeats / quantiles)

        determinant = powers[0] * powers[2] - powers[1] ** 2
        return in_blocks(lambda rows: list(map(one, rows @ sin, rows @ cos)), data)

    noise = bf.GaussianNoise(1.0, 60)
    priors = {"amp": bf.LogUniform(0.4, 2.5), "period": bf.LogUniform(0.5, 500), "phase": bf.Uniform(0, TURN)}
    return Problem(noise, bf.Signal(wave, **priors) + noise, exact)


def radial_velocity():
    """A circular orbit, with an offset thousands of times wider than its error, and unknown jitter."""
    rng = np.random.default_rng(2)
    t, errors, scale = np.sort(rng.uniform(0, 400, 40)), rng.uniform(1, 2, 40), 2.5

    def orbit(k, period, phase):
        return k[:, None] * np.sin(TURN * t / period[:, None] + phase[:, None])

    def at(jitter, period=None):
        # A Rayleigh amplitude with a uniform phase is a normal multiple of the sine, and one of the cosine.
        sigma = np.hypot(errors, jitter[:, None])
        waves = [] if period is None else [scale * f(TURN * t / period[:, None]) for f in (np.sin, np.cos)]
        shapes = np.stack([*waves, np.ones_like(sigma)], axis=1) / sigma[:, None]
        filters, diagonal = gaussian_amplitudes(shapes, [1] * len(waves) + [0])
        filters, weights = filters / sigma.T, sigma.T**-2 / 2
        constant = -np.log(sigma).sum(axis=1) - np.log(diagonal).sum(axis=0)

        def log_l(rows):
            z = rows @ filters
            result = np.einsum("kij,kij->ij", z, z) / 2 - rows**2 @ weights + constant
            edge, reach = np.abs(rows).max(axis=1) > 980, 1000 * diagonal[-1]
            result[edge] += log_between(-reach - z[-1, edge], reach - z[-1, edge])
            return result

        return log_l

    def exact(data, fineness=1):
        jitter, period = uniform(0, 3, 20 * fineness), periods(1.5, 400, 4500 * fineness)
        return integral(at, data, jitter=jitter, period=period) - integral(at, data, jitter=jitter)

    noise = bf.GaussianNoise(lambda jitter: np.hypot(errors, jitter[:, None]), jitter=bf.Uniform(0, 3))
    star = bf.Signal(lambda offset: offset[:, None] * np.ones(40), offset=bf.Uniform(-1000, 1000))
    planet = bf.Signal(
        orbit, k=stats.rayleigh(scale=scale), period=bf.LogUniform(1.5, 400), phase=bf.Uniform(0, TURN)
    )
    return Problem(star + noise, star + planet + noise, exact)


def line_in_counts():
    """A line somewhere in a falling spectrum of a few counts a bin, whose level is unknown."""
    energy = np.linspace(1, 5, 80)

    def continuum(level):
        return level[:, None] * 2 / energy

    def line(height, place):
        return height[:, None] * bump(energy, place, 0.08)

    def exact(data, fineness=1):
        def at(level, **rest):
            return poisson(continuum(level) + (line(**rest) if rest else 0))

        level = log_uniform(2, 6, 28 * fineness)
        axes = {"height": log_uniform(2, 20, 20 * fineness), "place": uniform(1.2, 4.8, 280 * fineness)}
        return integral(at, data, level=level, **axes) - integral(at, data, level=level)

    background = bf.Signal(continuum, level=bf.LogUniform(2, 6))
    source = bf.Signal(line, height=bf.LogUniform(2, 20), place=bf.Uniform(1.2, 4.8))
    return Problem(bf.Poisson(background), bf.Poisson(background + source), exact)


def dose_response():
    """Eight groups of 40 patients, and a Hill curve above an unknown placebo rate."""
    dose, trials = 2.0 ** np.arange(-2, 6), 40

    def placebo(base):
        return base[:, None] * np.ones(8)

    def hill(effect, half, slope):
        return effect[:, None] / (1 + (half[:, None] / dose) ** slope[:, None])

    def at(base, **rest):
        p = placebo(base) + (hill(**rest) if rest else 0)
        return linear(special.logit(p), trials * np.log1p(-p).sum(axis=1))

    def exact(data, fineness=1):
        base, effect = uniform(0.05, 0.35, 24 * fineness), uniform(0, 0.6, 24 * fineness)
        axes = {"half": log_uniform(1, 16, 16 * fineness), "slope": uniform(1, 4, 8 * fineness)}
        return integral(at, data, base=base, effect=effect, **axes) - integral(at, data, base=base)

    control = bf.Signal(placebo, base=bf.Uniform(0.05, 0.35))
    drug = bf.Signal(hill, effect=bf.Uniform(0, 0.6), half=bf.LogUniform(1, 16), slope=bf.Uniform(1, 4))
    return Problem(bf.Binomial(control, trials), bf.Binomial(control + drug, trials), exact)


def bump_with_outliers():
    """A bump in Student-t noise of unknown level."""
    x, dof = np.linspace(-1, 1, 40), 4

    def peak(height, place):
        return height[:, None] * bump(x, place, 0.12)

    def exact(data, fineness=1):
        level, share = log_uniform(0.6, 1.6, 14 * fineness)

        def at(height, place):
            def log_l(rows):
                product = 1.0  # one logarithm serves all the channels
                for column, mean in zip(rows.T, peak(height, place).T):
                    product *= dof * level[:, None, None] ** 2 + (column[:, None] - mean) ** 2
                terms = 40 * dof * np.log(level) - (dof + 1) / 2 * np.log(product).transpose(1, 2, 0)
                return log_sum(terms, share)

            return log_l

        axes = {"height": log_uniform(1, 8, 20 * fineness), "place": uniform(-0.8, 0.8, 190 * fineness)}
        return integral(at, data, 64, **axes) - in_blocks(at(np.zeros(1), np.zeros(1)), data)[:, 0]

    noise = bf.StudentTNoise(lambda level: level[:, None], 40, dof=dof, level=bf.LogUniform(0.6, 1.6))
    sky = bf.Signal(peak, height=bf.LogUniform(1, 8), place=bf.Uniform(-0.8, 0.8))
    return Problem(noise, sky + noise, exact)


def gaussian_process():
    """A flare in a star's variability, of unknown amplitude and length."""
    t = np.arange(40) + np.random.default_rng(6).uniform(-0.3, 0.3, 40)

    def cov(amp, length):
        lag = np.abs(t[:, None] - t) / length[:, None, None]
        return amp[:, None, None] ** 2 * (1 + lag) * np.exp(-lag) + 0.25 * np.eye(40)

    def exact(data, fineness=1):
        place, share = uniform(3, 36, 420 * fineness)
        shapes = bump(t, place, 1.0).T

        def at(amp, length, flare=True):
            inverse = np.linalg.inv(cov(amp, length))
            norm = np.sqrt((shapes * (inverse @ shapes)).sum(axis=1))[:, None]
            filters, constant = inverse @ shapes / norm, np.linalg.slogdet(inverse)[1][:, None] / 2

            def log_l(rows):
                result = constant - ((rows @ inverse) * rows).sum(axis=2) / 2
                if flare:  # its height is integrated in closed form
                    z = rows @ filters
                    terms = z**2 / 2 + log_between(-z, 7 * norm - z) + np.log(TURN**0.5 / (7 * norm))
                    result += log_sum(terms, share)
                return result.T

            return log_l

        axes = {"amp": log_uniform(0.5, 2, 12 * fineness), "length": log_uniform(2, 10, 12 * fineness)}
        return integral(at, data, 4, **axes) - integral(lambda **p: at(**p, flare=False), data, 32, **axes)

    noise = bf.GaussianNoise(cov=cov, amp=bf.LogUniform(0.5, 2), length=bf.LogUniform(2, 10))
    flare = bf.Signal(
        lambda height, place: height[:, None] * bump(t, place, 1.0),
        height=bf.Uniform(0, 7),
        place=bf.Uniform(3, 36),
    )
    return Problem(noise, flare + noise, exact)


def radiometer():
    """A line on a continuum, where the noise is proportional to the total temperature."""
    x = np.linspace(-1, 1, 40)

    def continuum(sky):
        return sky[:, None] * (1 + 0.3 * x) ** -2.5

    def line(height, place):
        return height[:, None] * bump(x, place, 0.08)

    def sigma(signal):
        return (signal + 20) / 30**0.5

    def at(sky, **rest):
        mean = continuum(sky) + (line(**rest) if rest else 0)
        return gaussian(mean, sigma(mean))

    def exact(data, fineness=1):
        sky = uniform(30, 60, 24 * fineness)
        axes = {"height": log_uniform(15, 120, 20 * fineness), "place": uniform(-0.8, 0.8, 200 * fineness)}
        return integral(at, data, sky=sky, **axes) - integral(at, data, sky=sky)

    quiet, noise = bf.Signal(continuum, sky=bf.Uniform(30, 60)), bf.GaussianNoise(sigma, 40)
    source = bf.Signal(line, height=bf.LogUniform(15, 120), place=bf.Uniform(-0.8, 0.8))
    return Problem(quiet + noise, quiet + source + noise, exact)


def two_instruments():
    """One burst, in a radio dish with Gaussian noise and in a counter with an unknown background."""
    t_dish, t_counter = np.linspace(0, 10, 30), np.linspace(0, 10, 40)

    def radio(flux, when):
        return flux[:, None] * bump(t_dish, when, 0.5)

    def photons(flux, when):
        return 2 * flux[:, None] * bump(t_counter, when, 0.3)

    def steady(background):
        return background[:, None] * np.ones(40)

    def at(background, flux, when):
        dish, counter = white(radio(flux, when)), poisson(steady(background) + photons(flux, when))
        return lambda rows: dish(rows[:, :30]) + counter(rows[:, 30:])

    def exact(data, fineness=1):
        level = log_uniform(1, 4, 24 * fineness)
        axes = {"flux": log_uniform(0.7, 6, 20 * fineness), "when": uniform(1, 9, 190 * fineness)}
        nothing = integral(lambda background: poisson(steady(background)), data[:, 30:], background=level)
        return integral(at, data, background=level, **axes) - nothing

    burst = {"flux": bf.LogUniform(0.7, 6), "when": bf.Uniform(1, 9)}
    noise, dark = bf.GaussianNoise(1.0, 30), bf.Signal(steady, background=bf.LogUniform(1, 4))
    both = bf.join(bf.Signal(radio, **burst) + noise, bf.Poisson(dark + bf.Signal(photons, **burst)))
    return Problem(bf.join(noise, bf.Poisson(dark)), both, exact)


def waiting_times():
    """Eighty waits between events, of which some may come from a faster process."""

    def sample(rng, rate, share, speed):
        fast = rng.random((len(rate), 80)) < share[:, None]
        return rng.exponential(1 / (rate[:, None] * np.where(fast, speed[:, None], 1)))

    def log_likelihood(waits, rate, share, speed):
        slow, fast, share = rate[:, None], (rate * speed)[:, None], share[:, None]
        density = (1 - share) * slow * np.exp(-slow * waits) + share * fast * np.exp(-fast * waits)
        return np.log(density).sum(axis=1)

    def exact(data, fineness=1):
        shares, weights = uniform(0.1, 0.6, 12 * fineness)
        odds = (shares / (1 - shares))[:, None, None]

        def at(rate, speed):
            def log_l(rows):
                product = 1.0
                for wait in rows.T[..., None]:
                    product *= 1 + odds * (speed * np.exp(np.maximum(rate * (1 - speed) * wait, -100)))
                mixture = log_sum(np.log(product).transpose(1, 2, 0) + 80 * np.log1p(-shares), weights)
                return mixture + 80 * np.log(rate) - rate * rows.sum(axis=1, keepdims=True)

            return log_l

        rate, speed = log_uniform(0.5, 2, 20 * fineness), log_uniform(3, 50, 20 * fineness)
        one = integral(lambda rate: linear(-np.outer(rate, np.ones(80)), 80 * np.log(rate)), data, rate=rate)
        return integral(at, data, 64, rate=rate, speed=speed) - one

    priors = {"rate": bf.LogUniform(0.5, 2), "share": bf.Uniform(0.1, 0.6), "speed": bf.LogUniform(3, 50)}
    mixture = bf.LikelihoodModel(sample, log_likelihood, **priors)
    return Problem(mixture.with_priors(share=0, speed=1), mixture, exact)


def two_bumps():
    """Two bumps whose labels can be swapped, against one."""
    x = np.linspace(-1, 1, 50)

    def peak(a, u):
        return a[:, None] * bump(x, u, 0.08)

    def exact(data, fineness=1):
        nodes, weights = mesh(a=uniform(1, 5, 16 * fineness), u=uniform(-0.8, 0.8, 190 * fineness))
        means = peak(**nodes)
        log_l, overlap = white(means), np.exp(-means @ means.T)

        def block(rows):
            # The likelihood of a pair is that of each bump alone, times a factor that is free of the data.
            terms = log_l(rows)
            top = terms.max(axis=1, keepdims=True)
            each = weights * np.exp(np.maximum(terms - top, -300))
            return top[:, 0] + np.log(((each @ overlap) * each).sum(axis=1) / each.sum(axis=1))

        return in_blocks(block, data, 256)

    height, place, noise = bf.Uniform(1, 5), bf.Uniform(-0.8, 0.8), bf.GaussianNoise(1.0, 50)
    first, second = bf.Signal(peak, a=height, u=place), bf.Signal(lambda b, v: peak(b, v), b=height, v=place)
    return Problem(first + noise, first + second + noise, exact)


def five_lines():
    """Fifteen parameters: the height, shift and width of a line in each of five windows."""
    x = np.linspace(-1, 1, 16)

    def line(height, shift, width):
        return height[:, None] * bump(x, shift, width[:, None])

    def spectrum(**p):
        return np.hstack([line(p[f"height{i}"], p[f"shift{i}"], p[f"width{i}"]) for i in range(5)])

    def exact(data, fineness=1):
        height, shift = log_uniform(0.2, 4, 16 * fineness), uniform(-0.6, 0.6, 40 * fineness)
        axes = {"height": height, "shift": shift, "width": log_uniform(0.1, 0.3, 8 * fineness)}
        return integral(lambda **p: white(line(**p)), data.reshape(-1, 16), **axes).reshape(-1, 5).sum(axis=1)

    each = {"height": bf.LogUniform(0.2, 4), "shift": bf.Uniform(-0.6, 0.6), "width": bf.LogUniform(0.1, 0.3)}
    priors = {f"{name}{i}": prior for i in range(5) for name, prior in each.items()}
    noise = bf.GaussianNoise(1.0, 80)
    return Problem(noise, bf.Signal(spectrum, **priors) + noise, exact)


def two_foregrounds():
    """A foreground that fits about as well with its tilt reversed, but then leaves a different dip."""
    x = np.linspace(-1, 1, 30)
    spectrum = (1 + 0.3 * x) ** -2.5

    def foreground(level, tilt):
        return level[:, None] * spectrum + 20 * tilt[:, None] ** 2 * x + 0.4 * tilt[:, None] * np.cos(6 * x)

    def dip(depth, place):
        return -depth[:, None] * bump(x, place, 0.2)

    def exact(data, fineness=1):
        # The level is linear and normal, so it joins the noise.
        whiten = np.linalg.inv(np.linalg.cholesky(np.eye(30) + 100**2 * np.outer(spectrum, spectrum))).T

        def at(tilt, **rest):
            return white((foreground(0 * tilt, tilt) + (dip(**rest) if rest else 0)) @ whiten)

        rows, tilt = (data - 1000 * spectrum) @ whiten, uniform(-1, 1, 280 * fineness)
        axes = {"depth": log_uniform(1, 5, 16 * fineness), "place": uniform(-0.5, 0.5, 40 * fineness)}
        return integral(at, rows, tilt=tilt, **axes) - integral(at, rows, tilt=tilt)

    m0 = bf.Nuisance(foreground, level=bf.Gaussian(1000, 100), tilt=bf.Uniform(-1, 1))
    m0 += bf.GaussianNoise(1.0, 30)
    return Problem(m0, bf.Signal(dip, depth=bf.LogUniform(1, 5), place=bf.Uniform(-0.5, 0.5)) + m0, exact)


def beamed():
    """A plateau: the source is dark unless its beam points this way, as it does in 40% of the prior."""
    x = np.linspace(-1, 1, 50)

    def flash(angle, height, place):
        return (height * np.maximum(1 - (angle / 0.4) ** 2, 0))[:, None] * bump(x, place, 0.08)

    def exact(data, fineness=1):
        angle, height = uniform(0, 0.4, 24 * fineness), uniform(3, 7, 10 * fineness)
        axes = {"angle": angle, "height": height, "place": uniform(-0.8, 0.8, 150 * fineness)}
        return np.logaddexp(np.log(0.6), np.log(0.4) + integral(lambda **p: white(flash(**p)), data, **axes))

    noise = bf.GaussianNoise(1.0, 50)
    sky = bf.Signal(flash, angle=bf.Uniform(0, 1), height=bf.Uniform(3, 7), place=bf.Uniform(-0.8, 0.8))
    return Problem(noise, sky + noise, exact)


def heavy_tails():
    """No signal, and different noise: Student-t of unknown level and tails, against Gaussian of unknown level."""
    size = 120

    def exact(data, fineness=1):
        def student(level, dof):
            constant = size * stats.t.logpdf(0, dof, scale=level)

            def log_l(rows):
                logs = np.log1p(rows[:, None] ** 2 / (dof * level**2)[:, None]).sum(axis=2)
                return constant - (dof + 1) / 2 * logs

            return log_l

        def normal(level):
            return linear(-np.outer(level**-2 / 2, np.ones(size)), size * stats.norm.logpdf(0, scale=level))

        level, dof = log_uniform(0.5, 2, 28 * fineness), log_uniform(2, 10, 16 * fineness)
        broad = log_uniform(0.5, 4, 140 * fineness)
        return integral(student, data, 16, level=level, dof=dof) - integral(normal, data**2, level=broad)

    def sigma(level):
        return level[:, None]

    m1 = bf.StudentTNoise(sigma, size, dof=bf.LogUniform(2, 10), level=bf.LogUniform(0.5, 2))
    return Problem(bf.GaussianNoise(sigma, size, level=bf.LogUniform(0.5, 4)), m1, exact)


PROBLEMS = {
    make.__name__: make
    for make in (
        sinusoid,
        radial_velocity,
        line_in_counts,
        dose_response,
        bump_with_outliers,
        gaussian_process,
        radiometer,
        two_instruments,
        waiting_times,
        two_bumps,
        five_lines,
        two_foregrounds,
        beamed,
        heavy_tails,
    )
}
