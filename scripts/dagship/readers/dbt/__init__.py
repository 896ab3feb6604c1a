"""A dbt manifest as tasks."""
