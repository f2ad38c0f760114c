"""Studies in which some labels are flipped on purpose."""
