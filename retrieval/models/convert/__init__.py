"""Turns a sentence-transformers model into a checked, quantised ONNX model.

This package imports torch, so it only ever runs in a process of its own: see `retr.models.cache`.
"""
