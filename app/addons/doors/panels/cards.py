"""Card formats: from a badge as a roster writes it to the bits of a card read, and back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

FormatName = Literal["h10301", "h10302", "h10304", "corporate1000_35", "corporate1000_48", "raw"]

_FACILITY_DIGITS, _NUMBER_DIGITS = 8, 20
_BADGE = re.compile(rf"(?:([0-9]{{1,{_FACILITY_DIGITS}}})[-:])?([0-9]{{1,{_NUMBER_DIGITS}}})")


class BadCard(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class Card(NamedTuple):
    facility: int | None  # None in a format that has none
    number: int


class Parity(NamedTuple):
    """Positions count from 1, as in HID's documents."""

    position: int
    over: Sequence[int]
    is_odd: bool


@dataclass(frozen=True)
class Format:
    length: int
    leading: int = 0  # parity bits before the facility code
    facility_bits: int = 0
    parities: Sequence[Parity] = ()  # in the order in which they are computed

    @property
    def number_bits(self) -> int:
        return self.length - self.facility_bits - len(self.parities)

    def encode(self, card: Card) -> str:
        """The card's bits, as text of 0 and 1. Raises BadCard."""
        facility = card.facility or 0
        is_too_large = facility >> self.facility_bits or card.number >> self.number_bits
        if is_too_large or (card.facility is not None) != bool(self.facility_bits):
            raise BadCard("badge_does_not_fit")
        data = f"{facility << self.number_bits | card.number:0{self.facility_bits + self.number_bits}b}"
        bits = list(("0" * self.leading + data).ljust(self.length, "0"))
        for parity in self.parities:
            bits[parity.position - 1] = str((sum(bits[at - 1] == "1" for at in parity.over) + parity.is_odd) % 2)
        return "".join(bits)

    def decode(self, bits: str) -> Card:
        """Raises BadCard."""
        if len(bits) != self.length:
            raise BadCard("wrong_format")
        data = int(bits[self.leading :][: self.facility_bits + self.number_bits], 2)
        facility, number = divmod(data, 1 << self.number_bits)
        card = Card(facility if self.facility_bits else None, number)
        if self.encode(card) != bits:
            raise BadCard("bad_parity")
        return card


def _halves(length: int, facility_bits: int) -> Format:
    """Even parity over the first half, and odd over the second. With an odd length they share the middle bit."""
    even = Parity(1, range(2, (length + 1) // 2 + 1), is_odd=False)
    odd = Parity(length, range(length // 2 + 1, length), is_odd=True)
    return Format(length, 1, facility_bits, [even, odd])


def _corporate_1000(length: int, facility_bits: int) -> Format:
    """Two parities over two bits of every three, and then an odd one over all."""
    even = Parity(2, [at for at in range(3, length) if (length - at) % 3 != 0], is_odd=False)
    odd = Parity(length, [at for at in range(2, length) if (length - at) % 3 != 1], is_odd=True)
    return Format(length, 2, facility_bits, [even, odd, Parity(1, range(2, length + 1), is_odd=True)])


FORMATS: dict[FormatName, Format] = {
    "h10301": _halves(26, 8),
    "h10302": _halves(37, 0),
    "h10304": _halves(37, 16),
    "corporate1000_35": _corporate_1000(35, 12),
    "corporate1000_48": _corporate_1000(48, 22),
}


def card_of(badge: str, facility: int | None) -> Card:
    """The card that `004217` or `12-4217` stands for. `facility` is for a badge that names none. Raises BadCard."""
    if not (parts := _BADGE.fullmatch(badge)):
        raise BadCard("badge_does_not_fit")
    return Card(int(parts[1]) if parts[1] else facility, int(parts[2]))


def spellings(card: Card, facility: int | None) -> list[str]:
    """Every badge for which `card_of` gives `card`."""
    numbers = _padded(card.number, _NUMBER_DIGITS)
    facilities = [] if card.facility is None else _padded(card.facility, _FACILITY_DIGITS)
    with_facility = [f"{code}{mark}{number}" for code in facilities for mark in "-:" for number in numbers]
    return with_facility + (numbers if card.facility == facility else [])


def _padded(number: int, most_digits: int) -> list[str]:
    return [f"{number:0{width}}" for width in range(len(str(number)), most_digits + 1)]
