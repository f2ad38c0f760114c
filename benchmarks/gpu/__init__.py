"""Everything that needs a GPU, as one command for a bare machine: `python -m benchmarks.gpu`."""
