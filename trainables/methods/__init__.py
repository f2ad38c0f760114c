"""The built-in methods, one file each, and the code that loads and calls any method."""
