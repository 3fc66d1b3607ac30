"""Streams images through the pure functions."""
