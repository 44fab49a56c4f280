"""Text without case or accents, which both databases can search and sort alike."""

import unicodedata

# Letters that Unicode does not split into a plain letter and an accent, and the apostrophe that phones type.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2019": "'"}
)


def fold(text: str) -> str:
    """`text` in lower case and without accents: "Émilie" becomes "emilie"."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).translate(_PLAIN)


def search_text(external_id: str, name: str | None, badge: str | None) -> str:
    """What a subject is searched and sorted by. It starts with the name, or with the id if there is no name."""
    return fold("\t".join(filter(None, (name, external_id, badge))))
