"""Files and Python objects to records, for every command that takes them."""
