"""Storage: immutable segments under one manifest. It knows no model."""
