"""The parts of a predictor. Each that a formula can ask for is a line of `REGRESSION_TERMS`."""
