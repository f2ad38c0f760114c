"""The statistics that find shortcuts in labelled rows, and the rows on which a model fails."""
