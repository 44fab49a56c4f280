"""The use cases: import a roster's file, or people who have been read from one."""

import io
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from app.addons.roster.cells import DATED, local_zone
from app.addons.roster.opening import SIGNATURES, files_in, is_workbook, open_zip, roster_in
from app.addons.roster.photo_names import Joined, join_photos, photo_not_found
from app.addons.roster.planning import Plan, plan, write_plan
from app.addons.roster.reading import read_people
from app.addons.roster.shapes import (
    Details,
    ImportOptions,
    ImportPreview,
    Listed,
    Notice,
    PersonPreview,
    PlaceInZip,
    PlanOptions,
    RosterPhoto,
    stopped,
)
from app.addons.roster.steps import Rules
from app.addons.roster.table import parse_table
from app.clock import now
from app.errors import Conflict, Invalid, Unavailable
from app.services.common.callers import Caller
from app.services.container import Services
from app.services.state.gallery import find_gallery

WAIT_SECONDS = 10


class Imports:
    def __init__(self, services: Services) -> None:
        self._database, self._hooks = services.database, services.hooks
        self._running = threading.Lock()  # one at a time, to limit memory

    def of_file(
        self, caller: Caller, roster: bytes, options: ImportOptions, photos: Mapping[str, RosterPhoto] | None = None
    ) -> ImportPreview:
        """Write the records of a CSV, xlsx or zip file. Of `photos`, by path, the answer says whose each one is."""
        with self._alone():
            if roster.startswith(SIGNATURES) and not is_workbook(archive := open_zip(io.BytesIO(roster))):
                if (found := roster_in(archive)) is None:
                    raise Invalid("invalid_roster", "The zip holds no roster. Add a CSV or xlsx file that lists ids.")
                roster, photos = found, photos_in_zip(roster) if photos is None else photos
            table = parse_table(roster, options, sync=options.sync)
            zone, doubts = self._zone(caller, options)
            people, stops = read_people(table, options, zone)
            planned = self._run(caller, [person.details for person in people], options, stops)
            unmatched = _share_out(planned, people, photos, as_written=options.photo_cells).unmatched
            warnings = table.warnings + (doubts if table.fields.intersection(DATED) else [])
            about_file = {"sheet": table.sheet, "sheets": table.sheets, "columns": table.columns, "timezone": zone}
            return _preview(planned, warnings, unmatched_photos=unmatched, **about_file)

    def of_people(self, caller: Caller, people: Sequence[Details], options: PlanOptions) -> ImportPreview:
        """Write the records of `people`."""
        with self._alone():
            return _preview(self._run(caller, people, options, list(_repeats(people))))

    def _run(self, caller: Caller, people: Sequence[Details], options: PlanOptions, stops: list[Notice]) -> Plan:
        if options.sync or options.adopt:
            caller.require("admin", "`sync`" if options.sync else "`adopt`")
        with self._database.read() as connection:
            rules = Rules(caller, find_gallery(connection, caller.gallery_for(options.gallery)), options, now())
            planned = Plan(rules, stops) if stops else plan(connection, self._database.cipher, rules, people)
        if options.previewed not in (None, planned.digest):
            detail = "Nothing was imported: the gallery or the roster has changed since the preview. Preview it again."
            raise Conflict("preview_outdated", detail)
        if not options.dry_run:
            if planned.stops:
                raise stopped(planned.stops)
            write_plan(self._database, planned)
        return planned

    def _zone(self, caller: Caller, options: ImportOptions) -> tuple[str, list[Notice]]:
        """The zone of dates that name none, with a warning if the doors do not settle it."""
        if options.timezone:
            return options.timezone, []
        with self._database.read() as connection:
            gallery = find_gallery(connection, caller.gallery_for(options.gallery))
            zones = sorted({zone for hooks in self._hooks for zone in hooks.time_zones(connection, gallery)})
        zone = zones[0] if len(zones) == 1 else options.fallback_timezone or local_zone() or "UTC"
        detail = f"The doors are in {' and '.join(zones)}, and dates are read in {zone}. To choose, pass --timezone."
        return zone, [Notice(code="several_zones", detail=detail, choices=zones)] if len(zones) > 1 else []

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._running.acquire(timeout=WAIT_SECONDS):
            raise Unavailable("import_running", "Another import is running. Try again when it has ended.")
        try:
            yield
        finally:
            self._running.release()


def photos_in_zip(data: bytes) -> dict[str, RosterPhoto]:
    """A zip's files by path, each with its place. `data` need only be the end of the zip, which has the index."""
    photos = {}
    for path, member in files_in(open_zip(io.BytesIO(data))).items():
        from_end = len(data) - member.header_offset
        place = PlaceInZip(from_end=from_end, size=member.compress_size, deflated=bool(member.compress_type))
        photos[path] = RosterPhoto(file=path, in_zip=place)
    return photos


def _share_out(
    planned: Plan, people: Sequence[Listed], photos: Mapping[str, RosterPhoto] | None, *, as_written: bool
) -> Joined:
    """Give each listed person's step its photos: those of `photos` that are theirs, or their cells `as_written`."""
    if as_written:
        joined = Joined({person.details.id: person.photos for person in people if person.photos})
        photos = {cell: RosterPhoto(file=cell) for person in people for cell in person.photos}
    else:
        joined = join_photos(people, photos) if photos is not None and people else Joined()
    for person, step in zip(people, planned.steps, strict=False):
        step.photos = [photos[path] for path in joined.photos.get(person.details.id, ())] if photos else []
        step.missing_photos = joined.missing.get(person.details.id, [])
        for cell in step.missing_photos:
            step.warn("photo_not_found", photo_not_found(cell))
        if photos and step.action == "create" and step.takes_photos and not (step.photos or step.missing_photos):
            step.warn("no_photo", "No photo of them was found.")
    return joined


def _preview(planned: Plan, warnings: Sequence[Notice] = (), **about_file: Any) -> ImportPreview:
    notable = (
        step for step in planned.steps if step.action != "unchanged" or step.warnings or step.refusal or step.photos
    )
    return ImportPreview(
        gallery=planned.rules.gallery.name,
        dry_run=planned.rules.options.dry_run,
        plan=planned.digest,
        stops=planned.stops,
        warnings=[*warnings, *planned.warnings],
        counts=planned.counts(),
        people=[PersonPreview.model_validate(step, from_attributes=True) for step in notable],
        **about_file,
    )


def _repeats(people: Sequence[Details]) -> Iterator[Notice]:
    for name in ("id", "badge"):
        for value, times in Counter(filter(None, (getattr(person, name) for person in people))).most_common(1):
            if times > 1:
                yield Notice(code="invalid_roster", detail=f"the {name} {value} is given {times} times")
