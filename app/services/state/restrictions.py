"""The fields of a subject that restrict entry, now or later. Deleting, merging and restoring must keep them."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel

from app.services.state.subject import SubjectRow, consent_time

_UNRESTRICTED = {"active": True, "valid_from": None, "valid_until": None, "erase_after": None}


def restrictions_of(subject: SubjectRow) -> dict[str, Any]:
    """Those of the subject's fields that restrict entry, with their values."""
    return {field: value for field, free in _UNRESTRICTED.items() if (value := getattr(subject, field)) != free}


class Limits(BaseModel):
    """What the ledger keeps of a subject. It has no text, so it cannot name them."""

    active: bool
    valid_from: datetime | None
    valid_until: datetime | None
    erase_after: datetime | None
    consent_at: datetime | None

    @classmethod
    def of(cls, subject: SubjectRow) -> "Limits":
        return cls(**_UNRESTRICTED | restrictions_of(subject), consent_at=consent_time(subject))


def tightened(subject: SubjectRow, limits: Limits) -> dict[str, Any]:
    """The fields to change so that the subject may enter only when both their record and `limits` allow it."""
    start = max(filter(None, (subject.valid_from, limits.valid_from)), default=None)
    end = min(filter(None, (subject.valid_until, limits.valid_until)), default=None)
    if start and end and start >= end:
        start = end - timedelta(microseconds=1)  # a record's start must lie before its end
    consent, given_at = subject.consent, consent_time(subject)
    if limits.consent_at is None:
        consent = None
    elif consent and given_at and given_at < limits.consent_at:
        consent = consent | {"given_at": limits.model_dump(mode="json")["consent_at"]}
    wanted = {
        "active": subject.active and limits.active,
        "valid_from": start,
        "valid_until": end,
        "erase_after": min(filter(None, (subject.erase_after, limits.erase_after)), default=None),
        "consent": consent,
    }
    return {field: value for field, value in wanted.items() if value != getattr(subject, field)}
