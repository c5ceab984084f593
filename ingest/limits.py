"""How much a sender may bring."""

MAX_REQUEST_BYTES = 64 * 2**20
MAX_SENDING_SECONDS = 60
MAX_RECORDS_PER_REQUEST = 100_000
MAX_FIELDS_PER_REQUEST = 2_000_000
"""Spans and attributes. Decoded, an empty one takes a hundred times its two bytes."""
MAX_SPANS_PER_TRACE = 50_000
MAX_TEXT_PER_TRACE = 256 * 2**20
"""Characters, with each message counted once. Amending a trace takes it into memory whole."""
