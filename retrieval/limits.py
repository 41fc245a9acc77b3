"""Input beyond these is refused. They lie well above real use, and keep a bad file from exhausting memory."""

MAX_RECORD_BYTES = 64 << 20
MAX_NESTING = 64
MAX_ID_CHARACTERS = 4096
MAX_QUERY_CHARACTERS = 100_000
MAX_K = 1_000_000
MIN_CHUNK_TOKENS = 16
