"""Galleries: their settings, figures and examinations, and calibrating and moving to another pipeline."""
