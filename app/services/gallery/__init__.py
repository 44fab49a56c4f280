"""Galleries: their settings, the spread of their scores, and moving one to another pipeline."""
