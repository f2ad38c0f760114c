"""Selection, reports and tables: pure functions of a study folder."""
