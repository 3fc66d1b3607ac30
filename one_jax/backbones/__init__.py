"""Flax networks, and the mappings from their published weights."""
