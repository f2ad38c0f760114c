"""From files and hub splits to a validated corpus with groups."""
