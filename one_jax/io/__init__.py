"""The outside world: image files, weights, checkpoints and caches."""
