"""A collection as a page shows it."""
