import pytest

from app.errors import RateLimited
from app.services.auth.rate_limits import RateLimits
from app.services.common.callers import Caller
from app.services.common.workers import ONLY_WORKER, Worker


@pytest.fixture
def clock(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr("app.services.auth.rate_limits.monotonic", lambda: seconds[0])
    return seconds


def test_the_allowance_refills_evenly_and_does_not_pile_up(clock):
    limits, door = RateLimits(ONLY_WORKER), Caller(1, "door", "identify", rate_limit=6)
    for seconds, allowed in [(0, 6), (25, 2), (3600, 6)]:
        clock[0] += seconds
        for _ in range(allowed):
            limits.spend(door)
        with pytest.raises(RateLimited):
            limits.spend(door)


def test_keys_whose_ids_share_a_slot_keep_their_own_allowance_across_workers(tmp_path, clock):
    one, other = (RateLimits(Worker(number, 2, tmp_path)) for number in range(2))
    doors = [Caller(1 + lap * 2**14, "door", "identify", rate_limit=1) for lap in range(5)]
    for door in doors:
        one.spend(door)
    for door in doors:
        with pytest.raises(RateLimited):
            other.spend(door)


def test_refusals_use_up_only_their_own_key_and_come_back_slowly(clock):
    limits = RateLimits(ONLY_WORKER)
    door, other = (Caller(number, "door", "identify", rate_limit=600, refusal_limit=10) for number in (1, 2))
    for _ in range(12):  # judged side by side, so none was stopped
        limits.count_refusal(door)
    with pytest.raises(RateLimited) as refusal:
        limits.check_refusals(door)
    assert refusal.value.extra == {"retry_after": 180}
    limits.check_refusals(other)
    limits.spend(door)
    clock[0] += 181
    for _ in range(100):  # attempts that are granted cost nothing
        limits.check_refusals(door)
