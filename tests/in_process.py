"""The use cases in the test's own process, without HTTP and without background threads."""

from contextlib import ExitStack, closing, contextmanager
from itertools import count

from app.services.common.callers import SERVICE
from app.services.container import Services
from app.services.identify.answers import IdentifyOptions
from app.services.people.enrolment_records import EnrolOptions
from app.services.people.subjects import SubjectChange
from app.settings import Settings
from tests.shortcuts import copying_the_schema


class Machine(Services):
    """Classic only. The methods here act as an admin."""

    def enrol(self, subject, *images, gallery=None):
        return self.enrolment.enrol(SERVICE, images, EnrolOptions(subject=subject, gallery=gallery, cropped=True))

    def who(self, image):
        return self.identification.identify(SERVICE, image, IdentifyOptions(cropped=True)).subject

    def edit(self, subject, **fields):
        return self.subjects.update(SERVICE, None, subject, SubjectChange(**fields))

    def replica(self, **changes):
        """Another process's view of the same database."""
        return self.make(**dict(self.settings) | changes)


@contextmanager
def machines(folder, new_database):
    """Gives a function that makes a `Machine`, by default with a new database of its own."""
    numbers = count()
    with copying_the_schema(), ExitStack() as stack:

        def make(**settings):
            if "database_url" not in settings:
                settings |= {"data_dir": folder / f"machine-{next(numbers)}", "database_url": new_database()}
            machine = Machine(Settings(**{"weights_dir": folder / "no-weights"} | settings))
            machine.make = make
            machine.settings.data_dir.mkdir(exist_ok=True)
            stack.enter_context(closing(machine.database))
            return machine

        yield make
