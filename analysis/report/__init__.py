"""Present a study's results as JSON, terminal text, tables, figures, report.html and a model card."""
