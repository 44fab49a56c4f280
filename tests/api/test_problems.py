"""A refused value is answered with what to send."""

from typing import get_args

import pytest
from pydantic_core.core_schema import ErrorType

from app.services.common.advice import advice
from tests.servers import expect


@pytest.mark.parametrize(
    ("path", "sent", "detail"),
    [
        ("keys", None, "body: it is required, so send it as JSON, with name, role."),
        ("keys", {"role": "viewer"}, 'name: it is required, so send it, as in "front door".'),
        ("keys", {"name": "a", "role": "boss"}, "role: send 'identify', 'enroll', "),
        ("keys", {"name": "a", "role": "viewer", "rate_limit": "x"}, "rate_limit: send a whole number, such as 3."),
        ("keys", {"name": "a", "role": "viewer", "rate_limit": -1}, "rate_limit: send 0 or more."),
        ("keys", {"name": "a", "role": "viewer", "x": 1}, "x: there is no such field, so leave it out. The fields are"),
        ("keys", [], "body: send a JSON object"),
        ("subjects", {"id": "a", "groups": "staff"}, 'groups: send a list, as in ["one", "two"].'),
        ("subjects", {"id": "a", "active": "maybe"}, "active: send true or false."),
        ("subjects", {"id": "a", "valid_until": "soon"}, "valid_until: send a time with its zone, such as 2030-"),
        ("subjects", {"id": "a", "valid_from": "1979-12-31T00:00:00+05:00"}, "valid_from: must lie between the years"),
        ("subjects", {"id": "a", "valid_until": "9001-01-01T23:00:00-05:00"}, "valid_until: must lie between the"),
        ("galleries", {"name": "north wing"}, "name: send up to 64 letters, digits or . _ -, as in north-wing."),
        ("identify?max_faces=many", None, "max_faces: send a whole number, such as 3."),
    ],
)
def test_a_wrong_value_is_answered_in_our_own_words(sqlite_server, path, sent, detail):
    site = sqlite_server.site()
    path, _, query = path.partition("?")
    response = site.post(f"/v1/{path}", json=sent, params=dict([query.split("=")]) if query else {})
    assert expect(response, 422, "invalid_request")["detail"].startswith(detail)


def test_no_kind_of_error_falls_back_on_the_library_s_words():
    names = "expected discriminator expected_tags gt ge lt le min_length max_length pattern"
    for kind in set(get_args(ErrorType)) - {"value_error", "assertion_error"}:
        words = advice({"type": kind, "msg": "Input should be", "ctx": dict.fromkeys(names.split(), 1)})
        assert "send" in words or "leave" in words
