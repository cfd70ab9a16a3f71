"""Low-rank structure in a table of runs by outputs. The algebra is on the runs' side, so the
cost is linear in the number of outputs."""

import numpy as np

from hmwave.arrays import Array

FOLDS = 10
MOST_AXES = 32
RESOLUTION = 1e-13  # of eigenvalues, relative to the largest


def _leading(gram: Array, most: int) -> tuple[Array, Array]:
    values, vectors = (part[..., ::-1][..., :most] for part in np.linalg.eigh(gram))
    kept = values > RESOLUTION * values.max(initial=0)
    return values[kept], vectors[:, kept]


def principal_axes(rows: Array, most: int) -> tuple[Array, Array]:
    """Orthonormal directions (k, q), and the sum of squares along each."""
    values, vectors = _leading(rows @ rows.T, most)
    return (vectors / np.sqrt(values)).T @ rows, values


def correlation_axes(errors: Array, pilots: Array) -> Array:
    """A, such that A A' + diagonal is the correlation of the columns of `errors`.

    The axes are found among the rows, from the `pilots`, so that they serve any number of columns.
    Few rows show chance correlations, so they are shrunk, unless held-out rows bear them out.
    """
    errors, pilots = (a / (np.linalg.norm(a, axis=0) + 1e-300) for a in (errors, pilots))
    (count, size), rank = pilots.shape, min(MOST_AXES, pilots.shape[1] - 1, 2 * len(pilots) // 3)
    _, sizes, directions = np.linalg.svd(pilots.T, full_matrices=False)
    rest = np.sum(sizes[rank:] ** 2) / (size - rank)  # as in probabilistic PCA
    kept = np.sqrt(np.maximum(1 - rest / (sizes[:rank] ** 2 + 1e-300), 0))
    some = pilots[:: count // 100 + 1]
    unseen = np.sum(cross_validated(some, min(rank, size // 2))[0] ** 2) / (
        np.sum(some**2) + 1e-300
    )
    shrunk = min(1 - count / (count + rank / 2 + 2), 3 * unseen + 1e-4)
    return errors.T @ directions[:rank].T * kept * np.sqrt(1 - shrunk)


def cross_validated(rows: Array, count: int) -> tuple[Array, Array]:
    """What is left of each row outside `count` principal axes that were found without it, and
    the rows' sum of squares along each such axis.

    A basis always fits its own runs too well, and with more outputs than runs, exactly.
    """
    gram, mix, sums = rows @ rows.T, np.eye(len(rows)), np.zeros(count)
    for fold in range(min(FOLDS, len(rows))):
        held = np.arange(len(rows)) % FOLDS == fold
        values, vectors = _leading(gram[np.ix_(~held, ~held)], count)
        along = gram[np.ix_(held, ~held)] @ vectors
        mix[np.ix_(held, ~held)] = -(along / values) @ vectors.T
        sums[: len(values)] += np.sum(along**2, axis=0) / values
    return mix @ rows, sums


def filled(y: Array, rounds: int = 3) -> Array:
    """With each gap filled by the mixture of other runs that best fits the rest of its run."""
    gaps = np.isnan(y)
    if not gaps.any():
        return y
    level, spread = np.nanmean(y, axis=0), np.nanstd(y, axis=0)
    rows = np.where(gaps, 0, (y - level) / np.where(spread > 0, spread, 1))
    whole = ~gaps.any(axis=1)
    from_whole = whole.sum() >= len(y) / 2  # then no guess is built on another
    for _ in range(1 if from_whole else rounds):
        for run in np.flatnonzero(~whole):
            others = rows[whole] if from_whole else np.delete(rows, run, axis=0)
            known = np.flatnonzero(~gaps[run])
            known = known[:: max(len(known) // 1000, 1)]
            gram = others[:, known] @ others[:, known].T
            gram.flat[:: len(gram) + 1] += (1e-8 if from_whole else 1e-4) * gram.trace() + 1e-300
            weights = np.linalg.solve(gram, others[:, known] @ rows[run, known])
            rows[run, gaps[run]] = weights @ others[:, gaps[run]]
    return np.where(gaps, level + rows * spread, y)
