"""Whether two texts say the same thing, and which of many candidates is a text's match."""
