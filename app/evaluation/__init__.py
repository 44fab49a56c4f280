"""Trains models and measures them on photos and people that they have not seen. It does no I/O.

- Training: `training` (the entry point, and `auto`) and `configuration` (the photos, and one way to train on them).
- Measuring: `report` (cross-validation and report cards) and `groups`.
- The output of `facegate evaluate`: `findings` (JSON) and `page` (HTML).
"""
