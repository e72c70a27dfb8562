"""Amaranth components. Streams carry codes: values less the lowest of their range."""
