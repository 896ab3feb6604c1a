"""Airbyte connections, through either of its APIs."""
