"""The fields of a subject that restrict entry, now or later. Deleting or merging photos must keep them."""

from typing import Any

from app.services.state.subject import SubjectRow

_UNRESTRICTED = {"active": True, "valid_from": None, "valid_until": None, "erase_after": None}


def restrictions_of(subject: SubjectRow) -> dict[str, Any]:
    return {field: value for field, free in _UNRESTRICTED.items() if (value := getattr(subject, field)) != free}
