"""Labels, groups and tokens as arrays, and batches of them."""
