"""The audit log, and the two ways to follow it.

`event_types` lists the events, `audit` writes them and `events` reads them. `following` keeps a stream's place in the
log. `webhooks` manages receivers, and `delivery` sends to them. `pictures` holds what doors keep beside their events.
"""
