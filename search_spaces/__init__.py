"""Ranges, samplers and presets."""
