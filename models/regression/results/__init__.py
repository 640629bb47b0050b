"""What a fit tells its user, and how it is stored."""
