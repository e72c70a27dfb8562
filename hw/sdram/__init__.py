"""A 16-bit SDR SDRAM, as a memory of 64-bit words."""
