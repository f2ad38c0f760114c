"""Tables as people save them, read a few thousand rows at a time."""
