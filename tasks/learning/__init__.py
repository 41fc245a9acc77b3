"""What the trained enrichment models share: one training loop, adapters, and the folder that a model is kept in."""
