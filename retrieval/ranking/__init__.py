"""From a query to hits: filter, dense and keyword candidates, re-ranking."""
