"""Classifiers: transformers' forward pass for any encoder, and a faster packed one for BERT-like encoders."""
