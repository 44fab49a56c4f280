"""Housekeeping under a clock that jumps. Each process is given a clock and a timer that the test moves."""

from datetime import timedelta

import pytest
from sqlalchemy import func, insert, select

from app.clock import now
from app.services.activity.events import EventQuery
from app.services.common.callers import SERVICE
from app.services.people.subjects import NewSubject
from app.storage.tables import events, pictures, subjects
from tests.in_process import machines

YEAR = timedelta(days=365)


class Clock:
    def __init__(self):
        self.start, self.seconds, self.error = now(), 0, timedelta()

    def __call__(self):
        return self.start + timedelta(seconds=self.seconds) + self.error

    def drive(self, machine):
        machine.housekeeping.clock.clock, machine.housekeeping.clock.timer = self, lambda: self.seconds
        return machine


def run(seconds, *pairs, step=2):
    """Let time pass for each pair of a machine and its clock."""
    for _ in range(0, seconds, step):
        for machine, clock in pairs:
            clock.seconds += step
            machine.housekeeping.run()


def counts(machine):
    """Of people, pictures, and the events of their creation."""
    with machine.database.read() as connection:
        created = select(events).filter_by(type="subject.created").subquery()
        return [connection.scalar(select(func.count()).select_from(each)) for each in (subjects, pictures, created)]


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def machine(tmp_path, new_database, clock):
    """It has a visitor to erase in a week, and a door's picture that expires then."""
    with machines(tmp_path, new_database) as make:
        machine, next_week = clock.drive(make()), now() + timedelta(days=7)
        machine.subjects.create(SERVICE, None, NewSubject(id="visitor", erase_after=next_week))
        with machine.database.write() as connection:
            connection.execute(insert(pictures).values(event_id=1, gallery_id=1, expires_at=next_week, jpeg=b"jpeg"))
        run(2, (machine, clock))
        yield machine


def test_a_jump_of_seconds_deletes_nothing_even_across_a_restart(machine, clock):
    clock.error = YEAR
    run(6, (machine, clock))
    restarted = clock.drive(machine.replica())
    run(6, (restarted, clock))
    assert counts(machine) == [1, 1, 1]

    clock.error = timedelta()
    machine.edit("visitor", erase_after=clock() + timedelta(seconds=3))
    run(2, (restarted, clock))
    assert counts(machine) == [1, 1, 1]
    run(2, (restarted, clock))
    assert counts(machine) == [0, 1, 1]


def test_a_replica_with_a_wrong_clock_never_purges_while_another_runs(machine, clock):
    wrong = Clock()
    wrong.error = YEAR
    run(1800, (machine, clock), (wrong.drive(machine.replica()), wrong), step=30)
    assert counts(machine) == [1, 1, 1]


def test_a_jump_while_waiting_starts_the_wait_again(machine, clock):
    clock.error = timedelta(days=1)
    run(600, (machine, clock), step=30)
    clock.error = YEAR
    run(120, (machine, clock), step=30)
    assert counts(machine) == [1, 1, 1]


def test_a_machine_that_was_off_for_months_catches_up_and_logs_each_purge(machine, clock):
    clock.error = YEAR / 2
    woken = clock.drive(machine.replica())
    run(600, (woken, clock), step=30)
    assert counts(machine) == [1, 1, 1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("app.services.activity.audit.now", clock)
        run(60, (woken, clock), step=30)
    assert counts(machine) == [0, 0, 0]
    log = machine.events.page(SERVICE, EventQuery(gallery="default")).items[::-1]
    assert [(each.type, each.details.get("what"), each.details.get("count")) for each in log] == [
        ("subject.erased", None, None),
        ("log.purged", "pictures", 1),
        ("log.purged", "events", 1),
    ]


def test_the_guard_recovers_after_a_wrong_clock_was_accepted(machine, clock):
    for error in (timedelta(days=3), timedelta()):
        clock.error = error
        run(660, (machine, clock), step=30)
    machine.edit("visitor", erase_after=clock() + timedelta(days=2))
    clock.error = timedelta(days=3)
    run(6, (machine, clock))
    assert counts(machine) == [1, 1, 1]
