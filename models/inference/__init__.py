"""What the Bayesian models share: one SVI loop and one NUTS driver for each back end, and ArviZ."""
