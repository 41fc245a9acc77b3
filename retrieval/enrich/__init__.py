"""Stages that annotate a whole document before it is cut into passages."""
