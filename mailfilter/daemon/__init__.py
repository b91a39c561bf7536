"""The daemon: every listener and watcher in the config, wired together."""
