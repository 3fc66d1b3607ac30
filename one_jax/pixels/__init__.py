"""Aligns two pictures and compares their pixels. It knows no index."""
