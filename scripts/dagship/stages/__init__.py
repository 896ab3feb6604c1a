"""One file a stage. Each wires the floors below it."""
