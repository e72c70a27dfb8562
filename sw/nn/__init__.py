"""Trainable PyTorch layers whose eval mode computes the exported integers."""
