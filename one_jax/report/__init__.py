"""Results as plain values, and as pages for a browser or a notebook."""
