import importlib

import pytest

from app.moved import MOVED


def resolve(path):
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name) if name else importlib.import_module(module)


@pytest.mark.parametrize("old", MOVED)
def test_a_released_path_gives_the_same_object_as_its_path_of_today(old):
    assert resolve(old) is resolve(MOVED[old])


def test_a_moved_module_can_be_imported_from_its_old_package():
    from app.services import audit
    from app.vision import weights

    assert (audit.__name__, weights.__name__) == (MOVED["app.services.audit"], MOVED["app.vision.weights"])


def test_other_names_are_still_missing():
    assert not hasattr(resolve("app.api.guard"), "Window")
    with pytest.raises(ModuleNotFoundError):
        resolve("app.services.windows")
