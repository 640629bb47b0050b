"""For plain PyTorch."""
