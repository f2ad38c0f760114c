"""Training settings, parameter rules and run keys."""
