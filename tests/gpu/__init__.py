"""Tests of code that depends on the device. They need only the numerical core and pytest, and no network."""
