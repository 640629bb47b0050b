"""The VAE itself: its networks, its prior, and the Pyro model and guide."""
