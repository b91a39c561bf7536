"""The web console, its JSON API, and the metrics."""
