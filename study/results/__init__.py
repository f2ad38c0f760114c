"""What a study hands over: its report, its exported model, and its scores on other tables."""
