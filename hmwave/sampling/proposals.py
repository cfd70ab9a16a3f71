"""A mixture of Student distributions that imitates a sample, and proposals that preserve it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.linalg import farthest, squared_distances, standardised

SIZES = (1, 2, 4, 8, 16)  # numbers of components that are tried
ITERATIONS = 8
SEEDS, NEIGHBOURS, WIDENING = 24, (2, 5, 12, 30), 5.0  # neighbours for each dimension
MOST_FLAT = 10  # dimensions, past which most draws about a point would leave the cube
EDGE = 1e-16
MOST_POINTS = 4000
TAILS = 10  # degrees of freedom, plus two for each dimension


@dataclass(frozen=True)
class Mixture:
    shares: Array  # (k,)
    centres: Array  # (k, d)
    roots: Array  # (k, d, d) each component's scale matrix is root root'
    whiteners: Array  # (k, d, d) their inverses

    @property
    def freedom(self) -> int:
        return TAILS + 2 * self.centres.shape[1]

    def _terms(self, points: Array) -> tuple[Array, Array]:
        """Each component's log density up to one constant, and squared distance; (k, n)."""
        whitened = (points - self.centres[:, None]) @ self.whiteners.transpose(0, 2, 1)
        distances = np.einsum("knd,knd->kn", whitened, whitened)
        sizes = np.log(self.shares) + np.log(self.whiteners.diagonal(0, 1, 2)).sum(axis=1)
        power = (self.freedom + points.shape[1]) / 2
        return sizes[:, None] - power * np.log1p(distances / self.freedom), distances

    def log_density(self, points: Array) -> Array:
        half, freedom = points.shape[1] / 2, self.freedom
        constant = special.gammaln(freedom / 2 + half) - special.gammaln(freedom / 2)
        return _memberships(self._terms(points)[0])[1] + constant - half * np.log(freedom * np.pi)

    def propose(self, points: Array, steps: Array, rng: np.random.Generator) -> Array:
        """A move that is reversible for the mixture. A step of 1 forgets the old point.

        A shorter one draws the component and the Student scale that the point may have come
        from, and makes a Crank-Nicolson step about that normal distribution.
        """
        (count, size), local = points.shape, steps < 1
        logs, distances = self._terms(points)
        chances = np.where(local, _memberships(logs)[0], self.shares[:, None])
        own = (chances.cumsum(axis=0)[:-1] < rng.random(count)).sum(axis=0)
        spread = self.freedom + local * distances[own, np.arange(count)]
        spread = steps * np.sqrt(spread / rng.chisquare(self.freedom + local * size))
        noise = rng.standard_normal(points.shape) * spread[:, None]
        for index, root in enumerate(self.roots):
            noise[own == index] = noise[own == index] @ root.T
        centres = self.centres[own]
        return centres + np.sqrt(1 - steps**2)[:, None] * (points - centres) + noise


def _memberships(logs: Array) -> tuple[Array, Array]:
    top = logs.max(axis=0)
    chances = np.exp(logs - top)
    total = chances.sum(axis=0)
    return chances / total, top + np.log(total)


@dataclass(frozen=True)
class Proposal:
    """A mixture seen from the prior's unit cube. One over the cube itself keeps ridges straight
    under uniform priors; one over normal scores suits other priors, and mass against a bound."""

    mixture: Mixture
    normal: bool

    def log_density(self, unit: Array) -> Array:
        points, stretch = _coordinates(unit, self.normal)
        return self.mixture.log_density(points) + stretch

    def propose(self, unit: Array, steps: Array, rng: np.random.Generator) -> Array:
        """New points, which may lie outside the cube."""
        moved = self.mixture.propose(_coordinates(unit, self.normal)[0], steps, rng)
        return special.ndtr(moved) if self.normal else moved

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        own = self.mixture
        sizes, parts = rng.multinomial(count, own.shares), []
        for size, centre, root in zip(sizes, own.centres, own.roots, strict=True):
            spread = np.sqrt(own.freedom / rng.chisquare(own.freedom, (size, 1)))
            parts.append(centre + spread * rng.standard_normal((size, len(centre))) @ root.T)
        return special.ndtr(np.vstack(parts)) if self.normal else np.vstack(parts)


def _coordinates(unit: Array, normal: bool) -> tuple[Array, Array]:
    """The points that a mixture sees, and the log Jacobian."""
    if not normal:
        return unit, np.zeros(len(unit))
    scores = special.ndtri(np.clip(unit, EDGE, 1 - EDGE))
    return scores, (scores**2 + np.log(2 * np.pi)).sum(axis=1) / 2


def fit_proposal(unit: Array, weights: Array, rng: np.random.Generator) -> Proposal:
    """The coordinates and the number of components that best predict one half of the points from
    the other. Related points should be neighbours, so that the halves are independent."""
    step = -(-len(unit) // MOST_POINTS)
    unit, weights = unit[::step], weights[::step] / weights[::step].sum()
    seen = np.arange(len(unit)) < np.clip(np.sum(weights.cumsum() < 0.5), 1, len(unit) - 1)
    trials = []
    for normal in (False, True):
        (points, stretch), best, record = _coordinates(unit, normal), 1, -np.inf
        for size in SIZES:
            known = points[seen], weights[seen]
            members, logs = _memberships(
                _refined(*known, _seeded(*known, size, rng))._terms(points)[0]
            )
            if (score := (logs + stretch)[~seen] @ weights[~seen]) > record:
                best, record = size, score
                trials.append((score, normal, points, members))
            elif size >= 4 * best:
                break
    _, normal, points, members = max(trials, key=lambda trial: trial[0])
    return Proposal(_refined(points, weights, members), normal)


def local_proposal(unit: Array, rng: np.random.Generator) -> Proposal:
    """A component for the neighbourhood of each of many points, some of them chosen to lie far
    apart. Unlike a fitted mixture, it serves a small piece of a set as well as a large one."""
    count, size = unit.shape
    normal = size > MOST_FLAT
    points = _coordinates(unit, normal)[0]
    scaled = points / standardised(points)[1]
    seeds = np.append(farthest(scaled, scaled[:1], SEEDS), rng.integers(count, size=SEEDS))
    distances = squared_distances(scaled[seeds], scaled)
    centres, roots = np.empty((len(seeds), size)), np.empty((len(seeds), size, size))
    for index, own in enumerate(distances):
        # Each neighbourhood's shape measures distance for the next, so it grows along its piece.
        for neighbours in NEIGHBOURS[: 2 + index % (len(NEIGHBOURS) - 1)]:
            group = points[np.argsort(own)[: neighbours * (size + 2)]]
            scale = np.atleast_2d(np.cov(group.T, bias=True)) * (1 + WIDENING / size)
            centres[index] = group.mean(axis=0)
            roots[index] = np.linalg.cholesky(scale + np.eye(size) * (1e-9 * scale + 1e-22))
            own = np.square((points - centres[index]) @ np.linalg.inv(roots[index]).T).sum(axis=1)
    shares = np.full(len(seeds), 1 / len(seeds))
    return Proposal(Mixture(shares, centres, roots, np.linalg.inv(roots)), normal)


def _seeded(points: Array, weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Memberships of cells about seeds that lie far apart (k-means++)."""
    origin, width = standardised(points)
    scaled, gaps = (points - origin) / width, np.empty((0, len(points)))
    for index in range(size):
        chances = weights * (np.maximum(gaps.min(axis=0), 1e-12) ** 2 if index else 1)
        seed = scaled[[rng.choice(len(points), p=chances / chances.sum())]]
        gaps = np.vstack([gaps, squared_distances(seed, scaled)])
    return 1.0 * (gaps.argmin(axis=0) == np.arange(size)[:, None])


def _refined(points: Array, weights: Array, members: Array) -> Mixture:
    """Expectation-maximisation."""
    weights = weights / weights.sum()
    for _ in range(ITERATIONS if len(members) > 1 else 1):
        mixture = _matched(points, members * weights, 1 / (weights @ weights))
        members = _memberships(mixture._terms(points)[0])[0]
    return mixture


def _matched(points: Array, masses: Array, count: float) -> Mixture:
    """Components with these masses' moments; one with few points borrows the others' shape."""
    size, shares = points.shape[1], masses.sum(axis=1)
    kept = (shares * count > 0.5) | (shares == shares.max())
    masses, shares = masses[kept] / shares[kept, None], shares[kept] / shares[kept].sum()
    centres = masses @ points
    gaps = points - centres[:, None]
    own = (gaps * masses[:, :, None]).transpose(0, 2, 1) @ gaps
    trust = special.expit(np.log(shares * count) * 2 - np.log(size + 2) * 2)[:, None, None]
    scales = trust * own + (1 - trust) * np.tensordot(shares, own, 1)
    scales += np.eye(size) * (1e-12 * scales + 1e-22)
    roots = np.linalg.cholesky(scales)
    return Mixture(shares, centres, roots, np.linalg.inv(roots))
