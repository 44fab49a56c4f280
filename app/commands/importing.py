"""Sends people to a server. All records go before any photo, so that nobody barred is let in even briefly."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from app.commands.connection import Refused, Server
from app.commands.people import Details, Enrollee, Intake, Refusal
from app.commands.photo_files import MAX_REQUEST_BYTES, read_photo
from app.errors import FacegateError

PHOTOS_A_REQUEST = 16  # a request keeps its turn at the server until it ends, and doors wait for the same turns

Result = str | Refusal  # what became of one record or photo
NO_RECORD = "no_record"


@dataclass(frozen=True)
class Importer:
    server: Server
    parallel: int
    cropped: bool = False
    force: bool = False
    reinstate: bool = False

    def run(self, intake: Intake, progress: Callable[[str, int, int], None]) -> dict[str, Any]:
        results: list[Result] = list(intake.refused)
        with ThreadPoolExecutor(self.parallel) as pool:
            people = []
            for done, (person, result) in enumerate(
                zip(intake.people, pool.map(self._save, intake.people), strict=True), 1
            ):
                results.append(result)
                if not isinstance(result, Refusal):
                    people.append((person, result != NO_RECORD))
                progress("Records", done, len(intake.people))

            done, total = 0, sum(len(person.photos) for person, _ in people)
            for theirs in pool.map(lambda each: self._enrol(*each), people):
                results += theirs
                progress("Photos", done := done + len(theirs), total)

        counts = Counter(result for result in results if isinstance(result, str))
        return {
            "people": len(intake.people),
            "records_updated": counts["updated"],
            "stored": counts["stored"],
            "already_stored": counts["already_stored"],
            "refused": [asdict(result) for result in results if isinstance(result, Refusal)],
            "skipped": intake.skipped,
        }

    def _save(self, person: Enrollee) -> Result:
        details = person.details
        try:
            if person.photos and details.model_fields_set == {"id"}:  # a first usable photo makes such a record
                return "unchanged" if self._exists(details.id) else NO_RECORD
            return self._create(details) or self._update(details)
        except Refused as refusal:
            if not refusal.concerns_one_item:
                raise
            return Refusal(details.id, None, refusal.code, f"{refusal.detail} Their photos were not sent.")

    def _exists(self, subject: str) -> bool:
        try:
            self.server.call("GET", _path_of(subject))
        except Refused as refusal:
            if refusal.code == "subject_not_found":
                return False
            raise
        return True

    def _create(self, details: Details) -> Result | None:
        try:
            self.server.call("POST", "/v1/subjects", json=details.model_dump(mode="json", exclude_none=True))
        except Refused as refusal:
            if refusal.code == "subject_exists":
                return None
            raise
        return "created"

    def _update(self, details: Details) -> Result:
        path = _path_of(details.id)
        record = self.server.call("GET", path)
        current = Details.model_validate({field: record[field] for field in Details.model_fields})
        changed = {field for field, value in details if value is not None and value != getattr(current, field)}
        # Step by step, so that a refused badge cannot hold up a suspension or an end date.
        suspension = {"active"} if details.active is False else set()
        for fields in (suspension, {"valid_from", "valid_until"}, {"name", "badge"}):
            if change := details.model_dump(mode="json", include=fields & changed):
                self.server.call("PATCH", path, json=change)
        if details.active and not current.active:
            if not self.reinstate:
                detail = "They are suspended on the server, and were left so. To lift that, pass --reinstate."
                return Refusal(details.id, None, "suspended", detail)
            self.server.call("PATCH", path, json={"active": True})
        return "updated" if changed else "unchanged"

    def _enrol(self, person: Enrollee, has_record: bool) -> list[Result]:
        """Send one person's photos. A record that exists is never made again, in case it has just been erased."""
        subject = person.details.id
        results: list[Result] = []
        batch: list[tuple[Path, bytes]] = []
        for file in person.photos:
            try:
                image = read_photo(file)
            except FacegateError as error:
                results.append(Refusal(subject, str(file), error.code, error.detail))
                continue
            if len(batch) == PHOTOS_A_REQUEST or sum(len(each) for _, each in batch) + len(image) > MAX_REQUEST_BYTES:
                results += self._send(subject, batch, create=not has_record)
                has_record = has_record or "stored" in results
                batch = []
            batch.append((file, image))
        return [*results, *self._send(subject, batch, create=not has_record)] if batch else results

    def _send(self, subject: str, batch: list[tuple[Path, bytes]], *, create: bool) -> Iterator[Result]:
        query = {"subject": subject, "cropped": self.cropped, "force": self.force, "create": create}
        files = [("photo", ("photo", image)) for _, image in batch]
        try:
            photos = self.server.call("POST", "/v1/enroll", query=query, files=files)["photos"]
        except Refused as refusal:
            if refusal.code == "subject_not_found":
                photos = [{"code": refusal.code, "detail": "They were erased or renamed during the import."}] * len(
                    batch
                )
            elif not (photos := refusal.extra["photos"]):
                raise
        for (file, _), photo in zip(batch, photos, strict=True):
            yield Refusal(subject, str(file), photo["code"], photo["detail"]) if photo["code"] else photo["status"]


def _path_of(subject: str) -> str:
    return f"/v1/subjects/{quote(subject, safe='')}"
