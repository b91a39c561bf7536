"""Judging, teaching and forgetting, for every entry point."""
