"""Running dbt and reading what it writes."""
