"""A set on disk: its columns, shards and manifest, and what reads and checks them."""
