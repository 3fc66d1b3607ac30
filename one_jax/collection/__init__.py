"""A folder of photos as a stored index."""
