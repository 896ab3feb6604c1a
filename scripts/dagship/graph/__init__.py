"""DAGs and tasks as values, and pure passes over them."""
