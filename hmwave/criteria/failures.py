from hmwave.criteria.evidence import Evidence


def fit_failures(evidence: Evidence) -> None:
    return None
