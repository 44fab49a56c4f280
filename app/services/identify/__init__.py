"""Identify and verify.

`identification` takes a photo through the steps, `matching` decides who a face is, and `answers` holds the options and
the answer. `detection` only finds faces.
"""
