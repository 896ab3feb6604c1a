"""What is live, what would change, and changing it."""
