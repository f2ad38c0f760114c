"""What is said about a study: as JSON, tables, figures, a page and a model card."""
