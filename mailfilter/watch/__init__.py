"""Watching a mailbox: sorting what arrives, and learning from what the user does."""
