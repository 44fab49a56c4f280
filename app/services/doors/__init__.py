"""Doors: from an approach to an open lock. Nothing in the other features knows that doors exist.

`settings` and `doors` hold a door's record, and `rules` says who may pass when. `approach` decides who is standing
there, and `entry` joins the two, logs the result and fires the relay (`relays`). `pictures` keeps the opt-in pictures.
`watching` reads the doors' cameras, and `mqtt` tells a broker.
"""
