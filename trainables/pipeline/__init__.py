"""Run stage 1, stage 2 and last-layer refits, and store their results."""
