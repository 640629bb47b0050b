"""What a trained VAE is asked: bounds, latents, samples, imputations and pictures."""
