"""A local web application over a `Collection`."""
