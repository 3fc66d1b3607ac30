"""Answers a request from one state of an index."""
