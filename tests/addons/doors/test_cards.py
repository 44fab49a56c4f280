import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.addons.doors.panels.cards import FORMATS, BadCard, Card, Format, card_of, spellings

# HID's diagram of its 37-bit formats: the bits that the first and the last bit make even and odd.
EVEN_37 = "EXXXXXXXXXXXXXXXXXX.................."
ODD_37 = "..................XXXXXXXXXXXXXXXXXXO"


@pytest.mark.parametrize(
    ("name", "card", "published"),
    [
        ("h10301", (21, 15890), 0b10001010100111110000100100),  # a card in monkeyboard's Wiegand library's tracker
        ("corporate1000_35", (1337, 2137), 0x4A72010B3),  # a reader's output in jkramarz/TheTick
        ("h10301", (118, 1603), 0x2006EC0C86),  # this and the next two are Proxmark3's examples, with a preamble
        ("corporate1000_35", (118, 1603), 0x2E0EC00C87),
        ("corporate1000_48", (118, 1603), 0x01400076000C86),
    ],
)
def test_published_cards(name, card, published):
    layout = FORMATS[name]
    bits = f"{published:064b}"[-layout.length :]
    assert (layout.encode(Card(*card)), layout.decode(bits)) == (bits, card)


@given(st.integers(0, 2**16 - 1), st.integers(0, 2**19 - 1))
def test_the_37_bit_formats_follow_their_diagram(facility, number):
    bits = FORMATS["h10304"].encode(Card(facility, number))
    assert bits[1:-1] == f"{facility:016b}{number:019b}"
    ones = [sum(bit == "1" for bit, mark in zip(bits, mask, strict=True) if mark != ".") for mask in (EVEN_37, ODD_37)]
    assert [count % 2 for count in ones] == [0, 1]
    assert FORMATS["h10302"].decode(bits) == (None, facility << 19 | number)


@given(st.sampled_from(list(FORMATS.values())), st.data())
def test_one_wrong_bit_is_noticed(layout, data):
    facility = data.draw(st.integers(0, 2**layout.facility_bits - 1)) if layout.facility_bits else None
    bits = layout.encode(Card(facility, data.draw(st.integers(0, 2**layout.number_bits - 1))))
    at = data.draw(st.integers(0, layout.length - 1))
    with pytest.raises(BadCard, match="bad_parity"):
        layout.decode(bits[:at] + "10"[int(bits[at])] + bits[at + 1 :])


def test_raw_bits_are_the_number():
    assert (Format(12).encode(card_of("0005", None)), Format(12).decode("000000000101")) == ("000000000101", (None, 5))


@pytest.mark.parametrize(
    ("badge", "facility"), [("65536", 1), ("256-1", 1), ("4217", None), ("A4217", 1), ("-1", 1), ("\u0664", 1)]
)
def test_a_badge_that_does_not_fit_is_never_cut_to_size(badge, facility):
    with pytest.raises(BadCard, match="badge_does_not_fit"):
        FORMATS["h10301"].encode(card_of(badge, facility))


def digits(most):
    return st.text("0123456789", min_size=1, max_size=most)


@settings(max_examples=25)
@given(st.none() | digits(8), st.sampled_from("-:"), digits(20), st.none() | st.integers(0, 20))
def test_a_card_is_found_under_exactly_the_badges_that_stand_for_it(code, mark, number, facility):
    badge = f"{code}{mark}{number}" if code else number
    card = card_of(badge, facility)
    assert badge in spellings(card, facility)
    assert {card_of(each, facility) for each in spellings(card, facility)} == {card}
