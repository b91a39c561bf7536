"""The config: its typed schema, and reading it from TOML."""
