"""Pixels and coordinates. Nothing here imports the rest of `vision`.

`decode` turns untrusted bytes into RGB within `limits`, with the help of `avif` and `depth`. A `picture`
gives views of the result and cuts the part that is stored, and `geometry` maps between them.
"""
