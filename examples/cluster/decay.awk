# First-order decay, standing in for a slow simulator.
BEGIN {
    printf "after_1h = %.17g\n", start * exp(-k)
    printf "after_5h = %.17g\n", start * exp(-5 * k)
}
