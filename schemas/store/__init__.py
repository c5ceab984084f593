"""The Parquet store: its files, manifest, tables and views."""
