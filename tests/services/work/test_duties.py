from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from app.clock import back_off, now
from app.services.common.background import Loop
from app.services.work import duties
from app.services.work.duties import Duties, Duty, Shifts
from app.settings import Settings
from app.storage import tables
from app.storage.opening import open_database


@pytest.fixture
def database(new_database, tmp_path, monkeypatch):
    monkeypatch.setattr(duties, "RENEW_SECONDS", 0)
    monkeypatch.setattr(duties, "LEASE_SECONDS", 600)
    opened = open_database(Settings(data_dir=tmp_path, database_url=new_database()))
    yield opened
    opened.close()


def test_of_many_who_claim_at_once_one_gets_each_duty(database):
    wanted = {f"camera {number}" for number in range(5)}
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(lambda _: Duties(database).claim(wanted), range(8)))
    assert sorted(name for share in shares for name in share) == sorted(wanted)


def test_holders_that_swap_duties_do_not_deadlock(database):
    def swap(names):
        holder = Duties(database)
        for name in names * 20:
            assert holder.claim({name}) <= {name}

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(swap, ["ab", "ba"]))


def test_a_duty_moves_when_it_is_given_up_or_runs_out(database):
    first, second = Duties(database), Duties(database)
    assert (first.claim({"a", "b"}), second.claim({"a", "b"})) == ({"a", "b"}, set())
    assert (first.claim({"a"}), second.claim({"a", "b"})) == ({"a"}, {"b"})
    assert (first.holds("a"), first.holds("b")) == (True, False)
    with database.write() as connection:
        connection.execute(update(tables.duties).values(until=now() - timedelta(seconds=1)))
    assert (second.claim({"a", "b"}), first.claim({"a"})) == ({"a", "b"}, set())


def test_a_holder_stops_by_itself_before_its_lease_ends(database, monkeypatch):
    holder = Duties(database)
    holder.claim({"a"})
    later = duties.monotonic() + duties.LEASE_SECONDS - duties.MARGIN_SECONDS
    monkeypatch.setattr(duties, "monotonic", lambda: later)
    assert not holder.holds("a")


def test_shifts_run_one_loop_for_a_duty_and_replace_it_when_its_settings_change(database):
    def duty(address):
        return {"camera": Duty(address, lambda may_act: Loop(address, lambda: None, 600))}

    first, second = Shifts(database), Shifts(database)
    for shifts in (first, second, first):
        shifts.follow(duty("old"))
    old = first.running["camera"]
    assert (old.thread.is_alive(), second.running) == (True, {})
    first.follow(duty("new"))
    new = first.running["camera"]
    assert (old.thread.is_alive(), new.thread.name) == (False, "new")
    first.hand_back()
    second.follow(duty("new"))
    assert (new.thread.is_alive(), list(second.running)) == (False, ["camera"])
    second.follow({})
    assert second.running == {}


def test_a_loop_outlives_a_failure_and_pauses_as_its_chore_asks(monkeypatch, caplog):
    steps, pauses = iter([lambda: None, lambda: 1 / 0, lambda: 7.0]), []
    loop = Loop("Counting", lambda: next(steps)(), 0.5)
    monkeypatch.setattr(loop.stopping, "wait", lambda pause: pauses.append(pause) or len(pauses) > 3)
    loop.start().thread.join()
    assert (pauses, caplog.messages) == ([0, 0.5, 2, 7], ["Counting failed"])


def test_back_off_grows_up_to_its_limit():
    assert [back_off(failures, 0.5, 3) for failures in (1, 2, 3, 4, 10**6)] == [0.5, 1, 2, 3, 3]
