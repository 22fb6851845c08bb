"""A set is a folder of clips on disk. This package has its columns, shards and manifest, and reads and checks them."""
