"""Compares a roster's people with a gallery, and writes the differences."""

import hashlib
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Connection

from app.addons.roster.shapes import Details, ImportCounts, Notice, some
from app.addons.roster.steps import Rules, Step, skipped, would_widen
from app.errors import FacegateError, StorageFull
from app.services.common.callers import Caller
from app.services.people.subjects import NewSubject, SubjectChange, change_subject, insert_subject, store_fields
from app.services.people.syncing import PAUSE_SECONDS, PEOPLE_A_TRANSACTION, recall, store_memory
from app.services.state.gallery import Gallery, lock_gallery, set_gallery
from app.services.state.subject import ALL_SUBJECTS, SubjectRow
from app.storage import ledger
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.tables import subjects

MAX_SHARE_SUSPENDED = 0.2
STOPS_OF_A_KIND = 3
IDS_A_STATEMENT = 1000

_CHANGED_MEANWHILE = "Their record or badge was changed by someone else during the import. Run it again."
_RENAMED = "They have another id now, which the roster must use. To add a second person, pass --reinstate."
_AS_A_NUMBER = re.compile(r"(\d{1,3}(?:[,. ']\d{3})+|\d+)(?:[.,]00?)?")


@dataclass(frozen=True)
class Plan:
    rules: Rules
    stops: list[Notice]
    steps: Sequence[Step] = ()  # in the roster's order, then those whom it lacks
    chains: Sequence[list[Step]] = ()  # the same steps; those of a chain pass badges to each other
    warnings: Sequence[Notice] = ()

    def counts(self) -> ImportCounts:
        actions = Counter[str](step.action for step in self.steps)
        counts = {"missing": actions.pop("suspend", 0), "listed": sum(step.is_listed for step in self.steps)}
        counts["refused"] = sum(step.refusal is not None for step in self.steps)
        actions["unchanged"] = sum(step.is_listed and step.action == "unchanged" for step in self.steps)
        return ImportCounts(**counts, **actions)

    @cached_property
    def digest(self) -> str:
        """Two plans have the same one if they make the same changes to the same records."""
        digest = hashlib.sha256(str(self.rules.gallery.id).encode())
        for step in (step for step in self.steps if step.is_listed or step.values):
            # Consent that is given by a yes is dated when it is planned.
            changes = [
                (name, step.old(name), bool(new) if name == "consent" else new) for name, new in step.values.items()
            ]
            digest.update(
                repr((step.id, step.before and step.before.id, step.action, step.takes_photos, changes)).encode()
            )
        return digest.hexdigest()[:32]


def plan(connection: Connection, cipher: Cipher, rules: Rules, people: Sequence[Details]) -> Plan:
    """The steps that make the gallery's records agree with `people`, whose ids and badges are unique."""
    rows, known_groups = _rows_concerned(connection, rules, people)
    people = _as_stored(people, rows)
    listed = {person.id for person in people}
    erased = _erased(connection, cipher, rules, listed - rows.keys())
    renamed = ledger.former_ids(connection, cipher, rules.gallery.name, listed - rows.keys())
    gaining = [rows[each.id] for each in people if each.id in rows and would_widen(each, rows[each.id])]
    memories = {memory.person.external_id: memory for memory in recall(connection, cipher, gaining).values()}

    def step_for(person: Details) -> Step:
        if person.id in erased:
            return rules.for_erased(person)
        if person.id in renamed and not rules.options.reinstate:
            return skipped(person.id, "renamed", _RENAMED)
        return rules.for_listed(person, rows.get(person.id), memories.get(person.id))

    steps = list(map(step_for, people))
    may_give_up = {person.id for person in people if person.badge is None} if rules.caller.is_admin else set()
    if rules.options.sync:
        missing = [row for row in rows.values() if row.from_roster and row.external_id not in listed]
        steps += map(rules.for_missing, missing)
        may_give_up.update(row.external_id for row in missing)
    chains = _settle_badges(steps, {row.badge: row for row in rows.values() if row.badge}, may_give_up)

    given = {group.casefold(): group for step in steps for group in step.values.get("groups", ())}
    new_groups = [group for folded, group in given.items() if folded not in known_groups]
    stops = [
        *list(_similar_ids(steps, rows.keys(), listed))[:STOPS_OF_A_KIND],
        *list(_similar_groups(new_groups, known_groups))[:STOPS_OF_A_KIND],
        *_risks(rules, steps),
    ]
    news = Notice(code="new_groups", detail=f"Nobody is in these groups yet: {some(new_groups, 10)}.")
    return Plan(rules, stops, steps, chains, [news] if new_groups and known_groups else [])


def _rows_concerned(
    connection: Connection, rules: Rules, people: Sequence[Details]
) -> tuple[dict[str, SubjectRow], set[str]]:
    """By id, the records that the import may change or be confused with. Also all of the gallery's groups."""
    ids, badges = {_loose(person.id) for person in people}, {person.badge for person in people if person.badge}
    rows, groups = {}, set[str]()
    in_gallery = ALL_SUBJECTS.where(subjects.c.gallery_id == rules.gallery.id).order_by(subjects.c.id)
    for row in map(SubjectRow._make, connection.execute(in_gallery)):
        groups.update(map(str.casefold, row.groups))
        if _loose(row.external_id) in ids or row.badge in badges or (rules.options.sync and row.from_roster):
            rows[row.external_id] = row
    return rows, groups


def _as_stored(people: Sequence[Details], stored: Collection[str]) -> list[Details]:
    """A roster's 1043.0 is read as 1043, but the gallery may know that person as 1043.0."""
    unlisted = set(stored) - {person.id for person in people}
    return [
        each.model_copy(update={"id": f"{each.id}.0"}) if each.id not in stored and f"{each.id}.0" in unlisted else each
        for each in people
    ]


def _erased(connection: Connection, cipher: Cipher, rules: Rules, new: Collection[str]) -> set[str]:
    spellings = {f"{each}.0": each for each in new if each.isdecimal()} | {each: each for each in new}
    return {spellings[each] for each in ledger.erased_ids(connection, cipher, rules.gallery.name, spellings)}


def _similar_ids(steps: Sequence[Step], stored: Collection[str], listed: Collection[str]) -> Iterator[Notice]:
    """If 42 were added beside 0042, the roster could no longer bar 0042."""
    unlisted = {_loose(each): each for each in stored if each not in listed}
    for step in steps if unlisted else ():
        if step.is_listed and (other := unlisted.get(_loose(step.id))):
            step.warn("similar_id", f"The gallery has {other}, who counts as another person.")
            if step.action == "create":
                advice = f"Write {other} if it is the same person. If not, add {step.id} by hand first"
                yield Notice(code="similar_id", detail=f"it lists {step.id}, and the gallery has {other}. {advice}")


def _similar_groups(new: Sequence[str], known: Collection[str]) -> Iterator[Notice]:
    """A door's rule for `staff` would not apply to `staff.`."""
    seen = {_letters_and_digits(group): group for group in ("everyone", *sorted(known))}
    for group in new:
        other = seen.setdefault(key := _letters_and_digits(group), group)
        if key and other.casefold() != group.casefold():
            advice = "Spell them alike. If they are two groups, first give each to one person by hand"
            yield Notice(code="similar_group", detail=f'the groups "{group}" and "{other}" look alike. {advice}')


def _risks(rules: Rules, steps: Sequence[Step]) -> Iterator[Notice]:
    brought = sum(bool(step.before and step.before.from_roster and step.before.active) for step in steps)
    missing = sum(step.action == "suspend" for step in steps)
    allowed = rules.options.max_suspensions
    if missing > (brought * MAX_SHARE_SUSPENDED if allowed is None else allowed):
        detail = f"--sync would suspend {missing:,} of the {brought:,} active people whom rosters have listed"
        advice = f"If the roster is complete, pass --max-suspensions {missing}"
        yield Notice(code="too_many_suspensions", detail=f"{detail}. {advice}")
    due = [step.id for step in steps if (end := step.values.get("erase_after")) and end <= rules.now]
    if due and not rules.options.allow_erasure:
        detail = f"erase_after has passed for {some(due)}, whose records and photos would be erased for good"
        yield Notice(code="would_erase", detail=f"{detail}. If that is meant, pass --allow-erasure")


def _loose(external_id: str) -> str:
    """The id without its case, leading zeros and number format, which spreadsheets and typists change."""
    number = _AS_A_NUMBER.fullmatch(external_id)
    return (_letters_and_digits(number[1]) if number else external_id.casefold()).lstrip("0")


def _letters_and_digits(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(each for each in folded if unicodedata.category(each)[0] in "LMN")


def _settle_badges(
    steps: Sequence[Step], holders: Mapping[str, SubjectRow], may_give_up: Collection[str]
) -> list[list[Step]]:
    """Refuse each badge that someone else keeps, and return `steps` in chains that must be written together.

    `holders` are today's, by badge. A holder gives a badge up on getting another, or if their id is in `may_give_up`.
    """
    step_of = {step.id: step for step in steps}
    takers = {step.values["badge"]: step for step in steps if step.values.get("badge") in holders}

    def is_kept(badge: str) -> bool:
        holder = step_of.get(holders[badge].external_id)
        return not holder or holder.is_skipped or not ("badge" in holder.values or holder.id in may_give_up)

    kept = list(filter(is_kept, takers))
    while kept:
        if taker := takers.pop(badge := kept.pop(), None):
            holder = holders[badge]
            who = f"{holder.external_id} ({holder.name})" if holder.name else holder.external_id
            taker.refuse("badge_taken", f"The badge {badge} belongs to {who}.", "badge")
            kept.append(taker.old("badge"))  # which stays with them now

    giver_of = {taker: step_of[holders[badge].external_id] for badge, taker in takers.items()}
    for giver in giver_of.values():
        if "badge" not in giver.values:
            giver.values["badge"] = giver.said["badge"] = None
    return _chains(steps, giver_of)


def _chains(steps: Sequence[Step], giver_of: dict[Step, Step]) -> list[list[Step]]:
    """Each step has at most one giver and one taker, so a chain has two ends, or is a ring."""
    givers, seen, chains = set(giver_of.values()), set(), []
    for start in sorted(steps, key=givers.__contains__):  # the start of each chain, then any place in each ring
        chain, step = [], start
        while step not in seen:
            seen.add(step)
            chain.append(step)
            step = giver_of.get(step, step)
        chains += [chain] if chain else []
    return chains


def write_plan(database: Database, plan: Plan) -> None:
    """Existing records go first, suspensions foremost. A step whose record has changed meanwhile is refused.

    The transactions are short, so that doors are served in between.
    """
    work = [chain for chain in plan.chains if chain[0].values or chain[0].is_to_be_remembered]
    written = 0
    for batch in _batches(sorted(work, key=_urgency)):
        try:
            with database.write() as connection:
                _write_batch(connection, plan.rules.caller, lock_gallery(connection, plan.rules.gallery.name), batch)
        except FacegateError as error:
            raise _part_way(error, written) if written else error from None
        written += sum(step.action not in ("unchanged", "skip") for chain in batch for step in chain)
        time.sleep(PAUSE_SECONDS)


def _part_way(error: FacegateError, written: int) -> FacegateError:
    cause = "The database's disk is full. Free some space." if isinstance(error, StorageFull) else error.detail
    detail = f"{cause} The import stopped after {written:,} records, which stay written. Run it again for the rest."
    return type(error)(error.code, detail, **error.extra, records_written=written)


def _write_batch(connection: Connection, caller: Caller, gallery: Gallery, batch: list[list[Step]]) -> None:
    steps = [step for chain in batch for step in chain]
    rows = _rows_now(connection, gallery, steps)
    holders = {row.badge: row.external_id for row in rows.values() if row.badge}
    for chain in batch:
        if _is_as_planned(chain, rows, holders):
            _write_chain(connection, caller, gallery, chain)
        else:
            for step in chain:
                step.refuse("changed_meanwhile", _CHANGED_MEANWHILE)
    if created := sum(step.action == "create" for step in steps):
        set_gallery(connection, gallery, subject_count=gallery.subject_count + created)


def _urgency(chain: list[Step]) -> tuple[bool, bool]:
    suspends = any(step.before and step.values.get("active") is False for step in chain)
    return not suspends, not any(step.before for step in chain)


def _batches(chains: Sequence[list[Step]]) -> Iterator[list[list[Step]]]:
    batch, size = [], 0
    for chain in chains:
        batch.append(chain)
        size += len(chain)
        if size >= PEOPLE_A_TRANSACTION or chain is chains[-1]:
            yield batch
            batch, size = [], 0


def _rows_now(connection: Connection, gallery: Gallery, steps: Sequence[Step]) -> dict[str, SubjectRow]:
    """By id: the rows that have the steps' ids, or the badges that the steps give."""
    rows: dict[str, SubjectRow] = {}
    for start in range(0, len(steps), IDS_A_STATEMENT):  # a ring of badges can have any length
        part = steps[start : start + IDS_A_STATEMENT]
        ids, badges = [step.id for step in part], [step.values["badge"] for step in part if step.values.get("badge")]
        for wanted in (subjects.c.external_id.in_(ids), subjects.c.badge.in_(badges)):
            found = connection.execute(ALL_SUBJECTS.where(subjects.c.gallery_id == gallery.id, wanted))
            rows |= {row.external_id: SubjectRow._make(row) for row in found}
    return rows


def _is_as_planned(chain: list[Step], rows: dict[str, SubjectRow], holders: dict[str, str]) -> bool:
    members = {step.id for step in chain}
    return all(
        rows.get(step.id) == step.before and holders.get(step.values.get("badge", ""), step.id) in members
        for step in chain
    )


def _write_chain(connection: Connection, caller: Caller, gallery: Gallery, chain: list[Step]) -> None:
    if len(chain) > 1:  # a badge is unique at every moment, so all are handed in first
        for holder in filter(None, (step.before for step in chain)):
            store_fields(connection, holder, {"badge": None})
    for step in chain:
        if step.before is None:
            row_id = insert_subject(connection, caller, gallery, NewSubject(id=step.id, **step.values))
        else:
            row_id = step.before.id
            if step.values:
                change_subject(connection, caller, gallery, step.before, SubjectChange(**step.values))
        if step.is_to_be_remembered:
            store_memory(connection, row_id, step.memory, from_roster=True)
