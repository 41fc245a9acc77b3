"""Input beyond these is refused. They lie well above real use, and keep a bad file from exhausting memory."""

MAX_RECORD_BYTES = 64 << 20
MAX_NESTING = 64
MAX_ID_CHARACTERS = 4096
MAX_QUERY_CHARACTERS = 100_000
MAX_DIMENSIONS = 16_384
MAX_K = 1_000_000
MIN_CHUNK_TOKENS = 16
MAX_JSON_BYTES = 1 << 30  # A JSON file that is not JSON Lines is parsed whole.
FREELY_UNPACKED_BYTES = 256 << 20
MAX_COMPRESSION_RATIO = 100  # Beyond `FREELY_UNPACKED_BYTES`. Text compresses about 4 to 1.
