import pytest

from app.addons.roster.photo_names import join_photos
from app.addons.roster.shapes import Details, Listed


def join(ids, paths, cells=None):
    people = [Listed(Details(id=each, name="Ann Lee"), (cells or {}).get(each, [])) for each in ids.split()]
    return join_photos(people, paths)


@pytest.mark.parametrize(
    "path",
    ["e1.jpg", "E1.JPEG", "x/e1.png", "e1_2.jpg", "e1 (2).jpg", "e1 Ann Lee.jpg", "e1/any.jpg", "x/e1_ann_lee/2.jpg"],
)
def test_a_photo_is_found_by_its_name_or_its_folder(path):
    joined = join("e1 e2 2", [path, "__MACOSX/._e1.jpg", "Thumbs.db", "staff.xlsx"])
    assert (joined.photos, joined.unmatched) == ({"e1": [path]}, [])


@pytest.mark.parametrize(
    ("ids", "paths"),
    [
        ("e1", ["e11.jpg", "e1-2.jpg", "e1 Bo Ek.jpg", "e1.txt"]),
        ("42", ["042.jpg"]),
        ("ab AB", ["Ab.jpg"]),
        ("j b_2", ["j_2.jpg"]),
        ("1 2", ["Ann/1.jpg", "Bo/1.jpg", "Bo/2.jpg"]),
        ("2030 1042", ["2030/1042.jpg"]),
    ],
)
def test_a_doubtful_photo_goes_to_nobody(ids, paths):
    joined = join(ids, paths)
    assert (joined.photos, {photo.file for photo in joined.unmatched}) == ({}, set(paths))


def test_a_leavers_folder_gives_no_photo_to_the_id_1():
    assert join("1 1042", ["1042/a.jpg", "1043/1.jpg"]).photos == {"1042": ["1042/a.jpg"]}


def test_photos_may_be_sorted_by_department():
    assert join("e1 e2", ["Sales/e1.jpg", "Lab/e2.jpg"]).photos == {"e1": ["Sales/e1.jpg"], "e2": ["Lab/e2.jpg"]}


def test_a_photo_cell_decides_if_it_fits_one_file_or_folder():
    cells = {"a": ["pics\\B.jpg"], "b": ["set"], "c": ["1.jpg"], "d": ["C:\\HR\\top.jpg"], "e": ["other/2.jpg"]}
    joined = join("a b c d e", ["x/pics/b.jpg", "x/set/1.jpg", "x/set/2.jpg", "y/1.jpg", "top.jpg", "a.jpg"], cells)
    assert joined.photos == {"a": ["x/pics/b.jpg"], "b": ["x/set/1.jpg", "x/set/2.jpg"], "d": ["top.jpg"]}
    assert joined.missing == {"c": ["1.jpg"], "e": ["other/2.jpg"]}
