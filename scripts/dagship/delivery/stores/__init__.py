"""Buckets and folders behind one contract."""
