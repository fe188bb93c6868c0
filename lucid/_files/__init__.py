"""Pieces that every file format shares."""
