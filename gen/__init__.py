"""The generator: planner, lowering, toolchain, reports and command line."""
