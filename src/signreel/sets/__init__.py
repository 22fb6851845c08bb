"""Read and write sets. A set is a folder of clips, stored as Parquet files (shards) that a manifest lists."""
