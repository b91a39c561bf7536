"""Measuring the learners on mail whose truth is known."""
