"""Runs the core over more data than memory holds: checks, blocks, pages and devices."""
