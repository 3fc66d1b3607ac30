"""Nearest-region search: one scan for retrieval and classification."""
