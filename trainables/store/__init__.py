"""Read and write the study folder."""
