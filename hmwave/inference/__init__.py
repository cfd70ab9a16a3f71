"""After the waves: the posterior, discrepancy, forecasts and sensitivity."""
