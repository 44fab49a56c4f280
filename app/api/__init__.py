"""HTTP only. `routes/` is the API, and `console/` the operator's pages.

Before a route runs, `guard` checks the key, `options` checks the option names and `upload_queue` limits how many photos
are worked on at once. `uploads` unpacks a body, and `problems` formats errors.
"""
