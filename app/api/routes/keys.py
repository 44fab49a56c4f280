"""API keys."""

from typing import Annotated

from fastapi import Query, Response

from app.api.guard import Admin, AnyKey, Facegate
from app.api.routes.common import Covering, Id, OnlyGallery, guarded_router, scoped
from app.services.auth.keys import IssuedKey, Key, KeyRotation, NewKey
from app.services.common.paging import Page

router = guarded_router("Keys")


@router.get("/keys")
def list_keys(caller: Admin, services: Facegate, paging: Annotated[Covering, Query()]) -> Page[Key]:
    return services.keys.page(caller, paging, paging.gallery)


@router.post("/keys", status_code=201)
def create_key(caller: Admin, services: Facegate, new: NewKey, gallery: OnlyGallery = None) -> IssuedKey:
    """The key itself is in this answer and nowhere else."""
    return services.keys.issue(caller, scoped(new, gallery))


@router.post("/keys/{id}/rotate")
def rotate_key(caller: Admin, services: Facegate, id: Id, rotation: KeyRotation | None = None) -> IssuedKey:
    """Give the key a new secret. It keeps its id and name, and the old secret works until the overlap ends."""
    return services.keys.rotate(caller, id, rotation or KeyRotation())


@router.delete("/keys/{id}", status_code=204, response_class=Response)
def revoke_key(caller: Admin, services: Facegate, id: Id) -> None:
    """Every replica refuses it from its next request on."""
    services.keys.revoke(caller, id)


@router.get("/whoami")
def read_own_key(caller: AnyKey, services: Facegate) -> Key:
    """The name, role and gallery of the key that asks."""
    return services.keys.own(caller)
