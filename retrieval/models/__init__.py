"""Bi-encoders and cross-encoders on a runtime that needs no torch."""
