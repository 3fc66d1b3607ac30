"""The parts of `experiments.sweep`: what can vary, how a cell is scored, and the outputs."""
