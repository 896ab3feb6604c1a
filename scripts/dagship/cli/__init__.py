"""Commands, progress and the printing of errors."""
