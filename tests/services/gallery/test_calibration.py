from app.services.gallery.calibration import faces_in_folder
from app.vision.networks.pipelines import Pipelines


def test_a_copy_of_a_photo_is_not_taken_for_a_second_photo(tmp_path, orl):
    files = {"ann/1.pgm": orl(1), "ann/1 copy.pgm": orl(1), "ann/.2.pgm": orl(1, 2), "ann/notes.txt": b"no photo"}
    files |= {"bob/1.pgm": orl(2), "bob/later/2.pgm": orl(2, 2)}
    files |= {f"cy/{at}.pgm": orl(3, photo) for at, photo in enumerate([1, 1, 1, 2, 3, 4])}
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    faces = faces_in_folder(tmp_path, Pipelines(tmp_path, tmp_path).get("classic"), iter)
    assert [person for person, _ in faces] == [0, 1, 1, 2, 2, 2]
