"""The VAE's likelihoods: the heads of `cb_ppl`, and those that the paper compares them with.

Nothing is imported here, since the command's help and NumPyro's VAE must load without torch.
"""
