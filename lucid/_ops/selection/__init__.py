"""Gathering, indexing and scattering."""
