"""The parts of `sweep`."""
