"""Finds the copies of each picture, and says which to keep."""
