"""From records to committed segments: validate, plan, encode, commit."""
