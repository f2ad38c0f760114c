"""Read tables from files and from Python objects, a few thousand rows at a time."""
