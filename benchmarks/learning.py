"""What learning from five visits gains and risks, through the real use cases on replayed vectors.

python -m benchmarks.learning [lfw] [yaleb] [intruders]
"""

import random
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from sqlalchemy import delete, func, select

from app.errors import FacegateError
from app.services.common.callers import SERVICE
from app.services.container import Services
from app.services.gallery.galleries import GalleryChange
from app.services.identify.answers import IdentifyOptions, VerifyOptions
from app.services.people.enrolment_records import EnrolOptions
from app.settings import Settings
from app.storage.tables import events, learned_faces
from benchmarks.open_set import People, people_in
from benchmarks.replay import Replay
from tests.shared_data import ROOT

VISITS = 5
MODES = ("off", "confident", "badge")


class Site(Services):
    """LFW's people who have a second photo, each enrolled from their first. It learns before it answers."""

    def __init__(self, folder: str, replay: Replay, lfw: People) -> None:
        super().__init__(Settings(data_dir=folder, weights_dir=folder, database_url=None))
        self.pipelines.get = lambda _name: replay
        self.galleries.update(SERVICE, "default", GalleryChange(pipeline="neural"))
        self.identification = replace(self.identification, after_match=self.learning.learn)
        self.enrol({person: photos for person, photos in lfw.items() if len(photos) > 1})

    def enrol(self, people: People) -> None:
        self.erase(people)
        for person, photos in people.items():
            with suppress(FacegateError):  # the photo is unusable
                self.enrolment.enrol(SERVICE, [bytes(photos[0])], EnrolOptions(subject=person, force=True))

    def erase(self, people: People) -> None:
        for person in people:
            with suppress(FacegateError):
                self.erasure.erase_subject(SERVICE, None, person)

    def begin(self, mode: str) -> None:
        self.erasure.forget_learned(SERVICE, None)
        self.galleries.update(SERVICE, "default", GalleryChange(learning=mode))
        with self.database.write() as connection:
            connection.execute(delete(events))

    def who(self, photo: Path, badge_of: str | None = None, dry_run: bool = False) -> str | None:
        if badge_of is None:
            return self.identification.identify(SERVICE, bytes(photo), IdentifyOptions(dry_run=dry_run)).subject
        with suppress(FacegateError):
            return self.identification.verify(SERVICE, bytes(photo), VerifyOptions(subject=badge_of)).subject
        return None

    def faces_learnt(self) -> int:
        with self.database.read() as connection:
            return connection.scalar(select(func.count()).select_from(learned_faces))


def visit_and_probe(site: Site, people: People, strangers: Sequence[Path], mode: str) -> Counter[str]:
    """Each person's first photo is enrolled, the next five are visits, and the rest are probes."""
    site.begin(mode)
    counts = Counter[str]()
    for visit in range(1, 1 + VISITS):
        for person, photos in people.items():
            before = site.faces_learnt()
            named = site.who(photos[visit], person if mode == "badge" else None)
            counts["learnt" if named == person else "learnt as another"] += site.faces_learnt() - before
    probes = [(person, photo) for person, photos in people.items() for photo in photos[1 + VISITS :]]
    counts["identified"] = sum(site.who(photo, dry_run=True) == person for person, photo in probes)
    counts["accepted"] = sum(site.who(photo, dry_run=True) is not None for photo in strangers)
    counts.update(probes=len(probes), strangers=len(strangers))
    return counts


def show(title: str, totals: dict[str, Counter[str]]) -> None:
    for mode, n in totals.items():
        print(
            f"{title:<8}{mode:<10} identified {n['identified'] / n['probes']:.1%} ({n['identified']} of {n['probes']})"
            f"   strangers {n['accepted'] / n['strangers']:.2%} ({n['accepted']} of {n['strangers']})"
            f"   learnt {n['learnt']}, as another {n['learnt as another']}",
            flush=True,
        )


def on_lfw(site: Site, lfw: People, _yale: People, rounds: int = 3) -> None:
    rng, totals = random.Random(0), {mode: Counter[str]() for mode in MODES}
    strangers = [photos[0] for photos in lfw.values() if len(photos) == 1]
    for _ in range(rounds):
        people = {person: rng.sample(photos, len(photos)) for person, photos in lfw.items() if len(photos) > 1 + VISITS}
        site.enrol(people)
        for mode in MODES:
            totals[mode].update(visit_and_probe(site, people, strangers, mode))
    show("LFW", totals)


def on_yale(site: Site, _lfw: People, yale: People, rounds: int = 12) -> None:
    rng, totals = random.Random(0), {mode: Counter[str]() for mode in MODES}
    for _ in range(rounds):
        people = {person: rng.sample(yale[person], 11) for person in rng.sample(sorted(yale), 10)}
        strangers = [photo for person in yale if person not in people for photo in yale[person]]
        site.enrol(people)
        for mode in MODES:
            totals[mode].update(visit_and_probe(site, people, strangers, mode))
        site.erase(people)
    show("Yale B", totals)


def intruders(site: Site, lfw: People, _yale: People, badges: int = 10) -> None:
    """Each try is another stranger's photo, which gives far better odds than 1,000 photos of one stranger would."""
    rng = random.Random(0)
    strangers = [photos[0] for photos in lfw.values() if len(photos) == 1]
    site.begin("confident")
    stolen = rng.sample([person for person, photos in lfw.items() if len(photos) > 1], badges)
    passed = sum(site.who(photo, person) is not None for person in stolen for photo in rng.sample(strangers, 1000))
    print(f"{badges} stolen badges, 1,000 tries each: {passed} passed, {site.faces_learnt()} learnt")
    for photo in strangers:
        before = site.faces_learnt()
        if (named := site.who(photo)) and site.faces_learnt() > before:
            print(f"  without a badge, {photo.parent.name} was learnt as {named}")
    print(f"{len(strangers)} tries without a badge")


def main() -> None:
    lfw, yale, replay = people_in(ROOT / "data/lfw"), people_in(ROOT / "data/yaleb"), Replay()
    replay.add("lfw", lfw)
    replay.add("yaleb", yale, cropped=True)
    tables = {"lfw": on_lfw, "yaleb": on_yale, "intruders": intruders}
    for name in sys.argv[1:] or tables:
        with tempfile.TemporaryDirectory() as folder, closing((site := Site(folder, replay, lfw)).database):
            tables[name](site, lfw, yale)


if __name__ == "__main__":
    main()
