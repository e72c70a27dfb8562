"""cocotb benches and the simulator that runs them."""
