"""Classifiers: a plain transformers path for any encoder, and a faster one for BERT."""
