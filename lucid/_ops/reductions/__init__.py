"""Ops that work along dimensions: sums, extremes, scans and sorts."""
