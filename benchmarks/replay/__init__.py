"""Compare search strategies by replaying them on a table of trained settings and seeds."""
