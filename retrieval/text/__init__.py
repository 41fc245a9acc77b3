"""Language, passages and words."""
