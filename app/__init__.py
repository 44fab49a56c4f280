"""Facegate: face identification for access control.

The supported Python surface is what modules list in `__all__`. docs/architecture.md is the guide to the code.
"""

from app import moved

moved.install()
