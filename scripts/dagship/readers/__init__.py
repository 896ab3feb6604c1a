"""Each reader gives a piece of the graph."""
