"""For plain JAX."""
