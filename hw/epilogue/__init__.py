"""Requantization: from an array's sums to the next layer's codes."""
