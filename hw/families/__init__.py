"""The few primitives that differ between FPGA families."""
