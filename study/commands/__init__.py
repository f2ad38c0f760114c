"""The work behind each command, one module or package for each."""
