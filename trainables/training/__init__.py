"""The training loop, checkpoints and prediction, on a CPU or a GPU."""
