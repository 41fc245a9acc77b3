"""Turns a sentence-transformers model, or a transformer and its adapter, into a checked, quantised ONNX model.

This package imports torch, so a conversion runs in a process of its own: see `retr.models.cache`.
"""
