"""Select best trials, compare methods and write reports, from what a study folder holds."""
