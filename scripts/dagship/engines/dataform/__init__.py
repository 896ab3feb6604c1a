"""Running Dataform and reading what it writes."""
