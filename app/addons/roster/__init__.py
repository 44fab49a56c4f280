"""Importing a roster, for the command line and the console alike.

On the server, `table` turns a file into rows, `reading` turns rows into people, and `photo_names` says whose each
photo is. `planning` compares the people with the gallery, and makes the changes.
`command` finds the files (`sources`), sends the roster, and then enrols the photos (`sending`).
"""

from pathlib import Path

from app.addons.contract import Addon
from app.addons.roster import routes
from app.addons.roster.command import import_people

ADDON = Addon(
    name="roster",
    routers=[routes.router],
    commands={"import": import_people},
    console=Path(__file__).parent / "console",
)
