"""Procrustes alignment, principal components, permutation tests and variance components."""
