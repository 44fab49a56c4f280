"""Sends a source to a server. All records go before any photo, so that nobody barred is let in even briefly."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import facegate_client
from app.addons.roster.photo_names import photo_not_found
from app.addons.roster.shapes import ImportOptions, ImportPreview, Notice, PersonPreview, RosterPhoto, UnmatchedPhoto
from app.addons.roster.sources import Entry, Refusal, Source, read_entry
from app.errors import FacegateError
from app.terminal import MAX_REQUEST_BYTES, concerns_one_item, read_gallery

PHOTOS_A_REQUEST = 16  # a request keeps its turn at the server until it ends, and doors wait for the same turns
RECORDS_SECONDS = 3600  # all records are written in one request
PACKED_FROM_BYTES = 2**22

Result = str | Refusal  # what became of one photo


@dataclass(frozen=True)
class Sender:
    server: facegate_client.Facegate
    source: Source
    options: ImportOptions
    parallel: int
    cropped: bool
    force: bool

    def preview(self) -> ImportPreview:
        """What `run` would do. Nothing is changed."""
        preview, photos = self._send_records(dry_run=True)
        people = []
        for person in preview.people:
            lost = [str(file) for file in photos[person.id] if isinstance(file, Path) and not file.exists()]
            found = [RosterPhoto(file=str(file)) for file in photos[person.id] if str(file) not in lost]
            warnings = person.warnings + [Notice(code="photo_not_found", detail=photo_not_found(each)) for each in lost]
            update = {"photos": found, "missing_photos": person.missing_photos + lost, "warnings": warnings}
            people.append(person.model_copy(update=update))
        left_out = [UnmatchedPhoto(file=file, detail="It is no photo of a person.") for file in self.source.skipped]
        left_out += [UnmatchedPhoto(file=str(each.file), detail=each.detail) for each in self.source.refused]
        return preview.model_copy(update={"people": people, "unmatched_photos": preview.unmatched_photos + left_out})

    def run(self, progress: Callable[[str, int, int], None]) -> dict[str, Any]:
        """Import, and return the summary that `--json` prints. `progress` gets a label, a count and a total."""
        is_folder = self.source.roster is None  # a person's first usable photo then makes their record
        progress("Records", 0, 1)
        records, photos = self._send_records(dry_run=is_folder)
        results: list[Result] = [*self.source.refused, *_refusals(records)]
        people = [person for person in records.people if person.takes_photos and photos[person.id]]
        done, total = 0, sum(len(photos[person.id]) for person in people)

        def enrol(person: PersonPreview) -> list[Result]:
            return self._enrol(person.id, photos[person.id], is_new=is_folder and person.action == "create")

        with ThreadPoolExecutor(self.parallel) as pool:
            for theirs in pool.map(enrol, people):
                results += theirs
                progress("Photos", done := done + len(theirs), total)

        counts = Counter(result for result in results if isinstance(result, str))
        refusals = [result for result in results if isinstance(result, Refusal)]
        deleted = [each for each in refusals if each.code == "photo_deleted"]  # left out on purpose, so only a warning
        warnings = [_warning(each.subject, each.code, f"{each.file}: {each.detail}") for each in deleted]
        return {
            "gallery": records.gallery,
            "people": records.counts.listed,
            "records_created": 0 if is_folder else records.counts.create,
            "records_updated": records.counts.update,
            "suspended": [person.id for person in records.people if person.action == "suspend"],
            "erased": [person.id for person in records.people if _is_erased(person)],
            "stored": counts["stored"],
            "already_stored": counts["already_stored"],
            "refused": [asdict(each) for each in refusals if each.code != "photo_deleted"],
            "skipped": self.source.skipped,
            "unmatched_photos": [photo.model_dump() for photo in records.unmatched_photos],
            "warnings": [*_warnings(records), *warnings],
        }

    def _send_records(self, *, dry_run: bool) -> tuple[ImportPreview, dict[str, list[Entry]]]:
        """The server's answer, which lists everyone who has photos, and those photos by id."""
        source = self.source
        if source.roster is None:
            return self._plan_folder()
        query = self.options.model_dump(exclude_defaults=True)
        query |= {"dry_run": dry_run, "photo_cells": source.files is None}
        parts = {"roster": _packed(source.roster), "photo_names": json.dumps(list(source.files or ())).encode()}
        answer = self.server.request("POST", "/v1/imports", query=query, files=parts, timeout=RECORDS_SECONDS)
        preview = ImportPreview.model_validate(answer)
        return preview, {
            person.id: [file for photo in person.photos for file in source.photos_named(photo.file)]
            for person in preview.people
        }

    def _plan_folder(self) -> tuple[ImportPreview, dict[str, list[Entry]]]:
        if not (photos := self.source.people):
            return ImportPreview(gallery=read_gallery(self.server)["name"], dry_run=True), {}
        query, ids = {"dry_run": True, "reinstate": self.options.reinstate}, [{"id": each} for each in photos]
        answer = self.server.request("POST", "/v1/imports/records", query=query, json=ids, timeout=RECORDS_SECONDS)
        preview = ImportPreview.model_validate(answer)
        notable = {person.id: person for person in preview.people}
        people = [notable.get(each) or PersonPreview(id=each, name=None, action="unchanged") for each in photos]
        return preview.model_copy(update={"people": people, "stops": []}), photos  # stops are about records

    def _enrol(self, subject: str, files: list[Entry], *, is_new: bool) -> list[Result]:
        """Send one person's photos. A record that exists is never made again, in case it has just been erased."""
        results: list[Result] = []
        batch: list[tuple[Entry, bytes]] = []
        for file in files:
            try:
                image = read_entry(file)
            except FacegateError as error:
                results.append(Refusal(subject, str(file), error.code, error.detail))
                continue
            if len(batch) == PHOTOS_A_REQUEST or sum(len(each) for _, each in batch) + len(image) > MAX_REQUEST_BYTES:
                results += self._send(subject, batch, create=is_new)
                is_new, batch = is_new and "stored" not in results, []
            batch.append((file, image))
        return [*results, *self._send(subject, batch, create=is_new)] if batch else results

    def _send(self, subject: str, batch: list[tuple[Entry, bytes]], *, create: bool) -> Iterator[Result]:
        options = {"cropped": self.cropped, "force": self.force, "skip_deleted": not self.options.reinstate}
        try:
            enrolled = self.server.enroll(subject, *(image for _, image in batch), create=create, **options)
            photos: list[Any] = enrolled["photos"]
        except facegate_client.FacegateError as error:
            if error.code == "disk_full":
                detail = (
                    "The database's disk is full. What was imported so far stays: free some space, and run it again."
                )
                raise FacegateError(error.code, detail) from None
            if not error.problem.get("photos") and (error.code == "role_required" or not concerns_one_item(error)):
                raise
            is_gone = error.code == "subject_not_found"
            detail = "They were erased or renamed during the import." if is_gone else error.detail
            photos = error.problem.get("photos") or [{"code": error.code, "detail": detail}] * len(batch)
        for (file, _), photo in zip(batch, photos, strict=True):
            code, cause = photo["code"], str(photo["detail"])
            yield Refusal(subject, str(file), code, cause) if code else photo["status"]


def _packed(roster: bytes) -> bytes:
    """A large roster is sent in a zip, so that it fits a request."""
    if len(roster) < PACKED_FROM_BYTES:
        return roster
    with ZipFile(packed := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("roster.csv", roster)
    return packed.getvalue()


def _is_erased(person: PersonPreview) -> bool:
    return person.action == "skip" and any(warning.code == "erased_before" for warning in person.warnings)


def _refusals(records: ImportPreview) -> Iterator[Refusal]:
    for person in records.people:
        if person.refusal:
            detail = person.refusal.detail + (" Their photos were not sent." if person.photos else "")
            yield Refusal(person.id, None, person.refusal.code, detail)
        yield from (
            Refusal(person.id, name, "unreadable_file", photo_not_found(name)) for name in person.missing_photos
        )


def _warnings(records: ImportPreview) -> Iterator[dict[str, str | None]]:
    if unused := [column.heading for column in records.columns if column.state == "unused" and column.heading]:
        yield _warning(None, "unused_columns", f"Ignoring these columns: {', '.join(unused)}.")
    yield from (_warning(None, notice.code, notice.detail) for notice in records.warnings)
    for person in records.people:
        notices = (each for each in person.warnings if each.code != "photo_not_found")  # which is a refusal by now
        yield from (_warning(person.id, notice.code, notice.detail) for notice in notices)


def _warning(subject: str | None, code: str, detail: str) -> dict[str, str | None]:
    return {"subject": subject, "code": code, "detail": detail}
