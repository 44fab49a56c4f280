"""The checks that compare a new face with the faces already enrolled."""

from collections.abc import Mapping

import numpy as np
from sqlalchemy import Connection

from app.errors import FacegateError, Forbidden, Invalid
from app.recognition.decision import Vectors, centred, template_of
from app.services.common.callers import Caller
from app.services.identify.matching import read_as_one
from app.services.people.subjects import is_visitor
from app.services.search.cache import View
from app.services.state.networks import population_of
from app.services.state.subject import ALL_SUBJECTS, SubjectRow, status_of
from app.services.state.templates import ever_had_face, vectors_of
from app.storage.cipher import Cipher
from app.storage.tables import subjects
from app.vision.face import Face

MAX_PHOTOS_A_SUBJECT = 500
DUPLICATE_FPIR = 0.001  # a gallery with a lax target must not refuse newcomers at that rate


class Vetting:
    """Checks the faces of one request for one subject, and remembers those that it has admitted."""

    forced = False  # no check applies
    confirmed = False  # an admin says that the faces are this person's

    def __init__(
        self, connection: Connection, cipher: Cipher, caller: Caller, view: View, person: SubjectRow | None, photos: int
    ) -> None:
        self.connection, self.caller, self.view, self.photo_count = connection, caller, view, photos
        self.subject_id = person.id if person else None
        self.same_person_floor = population_of(connection, cipher, view.pipeline).same_person_floor
        self.vectors = list(vectors_of(connection, cipher, person.id).get(view.pipeline, [])) if person else []
        self.established = False  # the record had a face before this request
        if person:
            starts_anew = not photos and (caller.is_admin or (is_visitor(caller, person) and not person.badge))
            self.established = not starts_anew and ever_had_face(connection, person.id)

    def admit_all(self, faces: Mapping[str, Face]) -> dict[str, FacegateError]:
        """The refusals among one request's faces, by key. The order of the faces does not change them.

        On a record without a face, the photos that agree must outnumber the others, or all are refused.
        """
        first_photos = not self.vectors
        refused = {key: refusal for key in self._ranked(faces) if (refusal := self.admit(faces[key]))}
        unlike = [key for key, refusal in refused.items() if refusal.code == "unlike_subject"]
        admitted = [key for key in faces if key not in refused]
        if first_photos and admitted and len(admitted) <= len(unlike):
            detail = "These photos do not all show one person, and no person is in most of them. Send only theirs."
            refused |= dict.fromkeys(admitted + unlike, Invalid("unlike_subject", detail))
        return refused

    def _ranked(self, faces: Mapping[str, Face]) -> list[str]:
        """The keys, most typical face first: the closest to the subject's photos, or else to the request's own."""
        if not (keys := sorted(faces)):
            return []
        prior = self.view.index.prior
        probes = centred(np.array([faces[key].vector for key in keys]), prior)
        if self.vectors:
            typical = centred(template_of(np.array(self.vectors)), prior)
        else:
            typical = probes[np.median(probes @ probes.T, axis=1).argmax()]
        return [keys[at] for at in np.argsort(-(probes @ typical), kind="stable")]

    def admit(self, face: Face) -> FacegateError | None:
        """Accept one face as this person's, or return the refusal."""
        if self.photo_count >= MAX_PHOTOS_A_SUBJECT:
            return Invalid("too_many_photos", f"A subject keeps at most {MAX_PHOTOS_A_SUBJECT} photos. Delete some.")
        if not self.forced:
            probe = centred(face.vector, self.view.index.prior)
            own = self._similarity_to_own(probe)
            if refusal := self._as_someone_else(probe, own) or self._as_unlike(face, own):
                return refusal
        self.vectors.append(face.vector)
        self.photo_count += 1
        return None

    def _similarity_to_own(self, probe: Vectors) -> float | None:
        if not self.vectors:
            return None
        vectors = np.array(self.vectors)
        return float((centred(np.vstack([vectors, template_of(vectors)]), self.view.index.prior) @ probe).max())

    def _as_someone_else(self, probe: Vectors, own: float | None) -> FacegateError | None:
        """A refusal if the face would be identified as another subject."""
        index = self.view.index
        other = next((each for each in index.nearest(probe, 2) if each.subject_id != self.subject_id), None)
        if other is None or other.similarity < self.view.threshold or (own is not None and own >= other.similarity):
            return None
        if not (row := self.connection.execute(ALL_SUBJECTS.where(subjects.c.id == other.subject_id)).first()):
            return None
        holder = SubjectRow._make(row)
        # For someone who is denied, the lower threshold applies: a new id would let them back in.
        if status_of(holder) == "active" and other.similarity < index.strangers().threshold(DUPLICATE_FPIR, len(index)):
            return None
        if status_of(holder) == "expired" and is_visitor(self.caller, holder):
            advice = "Their visit has ended: give them a new one with POST /v1/subjects/{id}/new-visit."
        elif self.caller.is_admin:
            advice = "Add it there or, for a look-alike, send force=true."
        else:
            return Invalid("already_enrolled", "This face is enrolled as someone else. Ask an admin.")
        return Invalid(
            "already_enrolled",
            f"This face is enrolled as '{holder.external_id}'. {advice}",
            holder={"id": holder.external_id, "name": holder.name, "status": status_of(holder)},
        )

    def _as_unlike(self, face: Face, own: float | None) -> FacegateError | None:
        """A refusal if the face is too far from this subject's other photos."""
        if not self.caller.is_admin and (self.established or self.vectors):
            # Whoever is added to a record gains its rights, so the face must pass as that person already.
            if (passes := self._passes_as_holder(face)) is None:
                return Forbidden("role_required", "This subject's photos were removed. Only an admin can add new ones.")
            if not passes:
                return Invalid("unlike_subject", "This face does not pass as this subject. Retake it, or ask an admin.")
            return None
        if own is None or self.confirmed:
            return None
        if own < self.same_person_floor or (self.established and self._passes_as_holder(face) is False):
            detail = "This face is unlike the subject's other photos. Check the id; if it is right, send confirm=true."
            return Invalid("unlike_subject", detail)
        return None

    def _passes_as_holder(self, face: Face) -> bool | None:
        """Verify against the stored template or the first photo admitted, so that a chain of photos cannot drift."""
        if self.subject_id and self.established:
            nominee = read_as_one(self.view, self.subject_id, face).nominee
            return nominee.accepted if nominee else None
        first, probe = centred(np.array([self.vectors[0], face.vector]), self.view.index.prior)
        return float(first @ probe) >= self.view.verify_threshold
