"""Workbooks and zips, as the programs that users have make them."""

import io
import zipfile

from openpyxl import Workbook


def workbook(rows, edit=lambda sheet: None, **other_sheets):
    """An xlsx file whose first sheet, Staff, has `rows` and is then passed to `edit`."""
    book = Workbook()
    book.active.title = "Staff"
    for name, lines in ({"Staff": rows} | other_sheets).items():
        sheet = book[name] if name in book else book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    edit(book["Staff"])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def zipped(files, names="utf-8", flagged=True):
    """A zip whose names have the encoding `names`. Neither Finder nor Explorer sets the flag for UTF-8."""

    class Member(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(names), self.flag_bits | 0x800 * flagged

    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(Member(name), content, zipfile.ZIP_DEFLATED)
    return saved.getvalue()


def rewritten(data, member, old, new):
    """The zip or workbook with `old` replaced in one of its files."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert old in files[member]
    return zipped(files | {member: files[member].replace(old, new)})
