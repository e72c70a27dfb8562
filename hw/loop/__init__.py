"""Layers that take turns on one stage, with their weights and maps in external memory."""
