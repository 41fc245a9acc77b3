"""What is learnt and scored."""
