"""An SEIRS epidemic: people pass from Susceptible to Exposed, Infectious, Recovered and back.

The model follows the tutorial of the hmer R package (Iskauskas et al. 2024).
"""

from collections.abc import Callable

State = list[float]

START = [900.0, 100.0, 0.0, 0.0]  # S, E, I, R
DAYS = (25, 40, 100, 200, 300, 350)  # when I and R are reported
STEP = 2.5  # days; it divides each of DAYS


def simulate(
    *,
    b: float,
    mu: float,
    beta1: float,
    beta2: float,
    beta3: float,
    epsilon: float,
    alpha: float,
    gamma: float,
    omega: float,
) -> dict[str, float]:
    """The numbers infectious (I25 ... I350) and recovered (R25 ... R350). Rates are per day."""

    def rates(day: float, state: State) -> State:
        s, e, i, r = state
        total = s + e + i + r
        # Transmission falls over days 0 to 100, then rises over days 180 to 270.
        fall, rise = min(day / 100, 1), min(max((day - 180) / 90, 0), 1)
        beta = beta1 + (beta2 - beta1) * fall + (beta3 - beta2) * rise
        cases = beta * s * i / total
        return [
            b * total - cases + omega * r - mu * s,
            cases - (epsilon + mu) * e,
            epsilon * e - (alpha + gamma + mu) * i,
            gamma * i - (omega + mu) * r,
        ]

    path = [START]
    for index in range(round(DAYS[-1] / STEP)):
        path.append(runge_kutta_step(rates, index * STEP, path[-1]))
    infectious = {f"I{day}": path[round(day / STEP)][2] for day in DAYS}
    recovered = {f"R{day}": path[round(day / STEP)][3] for day in DAYS}
    return infectious | recovered


def runge_kutta_step(rates: Callable[[float, State], State], day: float, state: State) -> State:
    def ahead(slopes: State, days: float) -> State:
        return [value + days * slope for value, slope in zip(state, slopes, strict=True)]

    k1 = rates(day, state)
    k2 = rates(day + STEP / 2, ahead(k1, STEP / 2))
    k3 = rates(day + STEP / 2, ahead(k2, STEP / 2))
    k4 = rates(day + STEP, ahead(k3, STEP))
    mean = [(a + 2 * b + 2 * c + d) / 6 for a, b, c, d in zip(k1, k2, k3, k4, strict=True)]
    return ahead(mean, STEP)
