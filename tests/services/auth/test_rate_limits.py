import pytest

from app.errors import RateLimited
from app.services.auth.rate_limits import RateLimits
from app.services.common.callers import Caller


def test_the_allowance_refills_evenly_and_does_not_pile_up():
    clock = [0.0]
    limits, door = RateLimits(lambda: clock[0]), Caller(1, "door", "identify", rate_limit=6)
    for seconds, allowed in [(0, 6), (25, 2), (3600, 6)]:
        clock[0] += seconds
        for _ in range(allowed):
            limits.spend(door)
        with pytest.raises(RateLimited):
            limits.spend(door)
