"""Describes images, fits a `Model` to a gallery, and asks it."""
