"""YAML with positions, layering and typed settings."""
