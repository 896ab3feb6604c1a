"""Image contexts, builders and registries."""
