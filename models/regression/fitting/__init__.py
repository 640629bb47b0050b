"""Laplace's method, and the samplers that start from it."""
