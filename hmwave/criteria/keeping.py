"""An emulator that would rule out a matching run has failed: it is widened until it does not."""

from dataclasses import replace

import numpy as np

from hmwave.criteria.band import Band
from hmwave.criteria.cascade import Cascade
from hmwave.criteria.evidence import Evidence

MOST_RUNS = 2000
ATTEMPTS = 8  # after which the emulator rules nothing out
MOST_ADDED = 0.3  # of the target's sd, at an attempt; a gross error widens by a factor instead


def keeping_matches(cascade: Cascade, evidence: Evidence) -> Cascade:
    targets = evidence.targets
    rows = np.flatnonzero(targets.misfit(evidence.y) <= targets.cutoff)[-MOST_RUNS:]
    if not len(rows):
        return cascade
    x, floor = evidence.x[rows], np.full(len(rows), targets.cutoff)
    met = targets.misses(evidence.y[rows])[:, cascade.columns] <= targets.cutoff
    for attempt in range(ATTEMPTS + 1):
        wide = np.hstack([link.wide.scores(x, floor) for link in cascade.links])
        excess = np.where(met, [wide, cascade.close_scores(x)], 0).max(axis=1) / targets.cutoff
        if not np.any(excess > 1):
            break
        links = tuple(
            replace(
                link,
                wide=_widened(link.wide, wide, attempt),
                close=link.close and _widened(link.close, close, attempt),
            )
            for link, wide, close in zip(cascade.links, *excess, strict=True)
        )
        cascade = replace(cascade, links=links)
    return cascade


def _widened(band: Band, excess: float, attempt: int) -> Band:
    if excess <= 1:
        return band
    if attempt == ATTEMPTS or not np.isfinite(excess):
        return replace(band, trusted=False)
    added = min(1.1 * (excess**2 - 1), MOST_ADDED**2) * min(band.below, band.above) ** 2
    return band.widened(float(excess**2 * 1.5**attempt), float(added))
