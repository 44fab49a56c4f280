"""Facegate as a reader on a panel and as the controller of a reader, against libosdp's other end."""

import random
import time

import osdp
import pytest
from osdp import commands

from tests.addons.doors.cameras.watched import BRISK, enrol, frames_of
from tests.addons.doors.osdp_ends import KEY, CardReader, Wire, panel
from tests.addons.doors.test_doors import Door
from tests.cameras import HttpCamera
from tests.generated_faces import face
from tests.servers import Server, eventually, expect

ANN, BOB = "10000110000010000011110010", "00000110000000000000010000"  # H10301: 12-4217 and 12-8
OTHER_KEY = "fedcba9876543210" * 2
GREEN, RED = ("Green", 1), ("Red", 3)
BRISK_LINES = BRISK | {
    "app.addons.doors.panels.to_readers.HANDSHAKE_SECONDS": 1.5,
    "app.addons.doors.panels.line.HANDSHAKE_SECONDS": 1,
}


@pytest.fixture(scope="module")
def sqlite_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("panels"), constants=BRISK_LINES) as running:
        yield running


@pytest.fixture
def office(office):
    office.edit("ann", badge="004217")
    yield office
    for door in office.items("/v1/doors"):
        office.delete(f"/v1/doors/{door['name']}")


def await_line(door, side="relay", status="online", cause=None):
    def reached():
        health = door.site.read(door.path)[f"{side}_health"]
        return (health["status"], health["cause"]) == (status, cause)

    eventually(reached, seconds=30)


def relay_of(door, person=0):
    answer = door.attempt(face(person, 1))
    assert answer["granted"]
    return answer["relay_failure"] or answer["relay"]


def cards(running):
    return [bits for _, bits, _ in running.cards]


def test_each_grant_is_one_card_read_at_its_own_address_and_a_bad_badge_is_none(office):
    with Wire() as wire:
        door, second = Door(office, relay=wire.settings()), Door(office, "-2", relay=wire.settings(address=2))
        assert door.record["relay"]["key"] == "***"
        expect(office.patch(second.path, json={"relay": wire.settings()}), 409, "line_in_use")
        expect(office.post(f"{door.path}/open"), 409, "panel_decides")
        with panel(wire, addresses=(1, 2)) as running:
            assert running.sc_wait_all(30)
            assert (relay_of(door), door.reason(face(9)), relay_of(second, 1)) == ("fired", "unknown", "fired")
            for badge, cause in [(None, "no_badge"), ("70000", "badge_does_not_fit"), ("12-4217", "ambiguous_badge")]:
                office.edit("bob", badge=badge)
                assert relay_of(door, 1) == door.events(type="door.relay_failed")[-1]["details"]["cause"] == cause
        assert [card[:2] for card in running.cards] == [(1, ANN), (2, BOB)]
        assert wire.connections == 1
    assert KEY not in office.server.log + str(door.events())


def test_a_card_that_is_not_polled_in_time_never_arrives_and_noise_or_a_cut_line_repeats_none(office):
    with Wire() as wire:
        door = Door(office, relay=wire.settings())
        with panel(wire) as running:
            await_line(door)
            with running.lock:  # it stops polling
                time.sleep(0.2)
                assert relay_of(door) == "not_polled"
            assert relay_of(door, 1) == "fired"
            with running.lock:
                wire.hang_up()
                eventually(lambda: wire.connections == 2)
            assert relay_of(door, 1) == "fired"
        assert cards(running) == [BOB, BOB]

        wire.write(random.Random(1).randbytes(3000))
        time.sleep(0.5)  # for a packet that the noise began to time out
        with panel(wire) as running:
            assert running.sc_wait(1, 30)
            assert relay_of(door) == "fired"
        assert cards(running) == [ANN]
    await_line(door, status="offline", cause="unreachable")
    assert relay_of(door) == "line_offline"
    assert [each["type"] for each in door.events(type="line")][-2:] == ["line.online", "line.offline"]


def test_a_panel_with_another_key_gets_nothing_until_install_mode(office):
    with Wire() as wire:
        door, unpolled = Door(office, relay=wire.settings()), Door(office, "-2", relay=wire.settings(address=2))
        with panel(wire, OTHER_KEY, flags=[]) as running:  # it falls back to the default key, and then to plain text
            await_line(door, status="offline", cause="not_secure")  # first, since the panel soon falls silent
            assert relay_of(door) in ("not_secure", "not_polled")
            await_line(unpolled, status="offline", cause="silent")
        assert cards(running) == []

        started = expect(office.post(f"{door.path}/install", json={"device": "relay"}), 200)
        assert started["relay_health"]["status"] == "installing"

        def installs():
            with panel(wire, OTHER_KEY, flags=[]) as trying:
                return trying.online_wait(1, 1.5) and trying.is_sc_active(1)

        eventually(installs)
        with panel(wire, OTHER_KEY) as running:
            await_line(door)
            assert relay_of(door) == "fired"
        assert cards(running) == [ANN]
    assert [each["details"] for each in door.events(type="door.updated")] == [{"fields": ["relay"]}]


def test_a_reader_is_given_its_key_in_install_mode_and_its_cards_are_badges(office):
    with Wire() as wire, CardReader(wire, None, [osdp.LibFlag.InstallMode]) as reader:
        door = Door(office, reader=wire.settings(), rules=[{"group": "staff", "require": ["badge"]}])
        await_line(door, "reader", "offline", "not_secure")
        expect(office.post(f"{door.path}/install", json={"device": "reader"}), 200)
        assert reader.get_command(30) == commands.Keyset(data=bytes.fromhex(KEY))
        await_line(door, "reader")

        eventually(lambda: reader.present(ANN) == GREEN)
        other_facility = "00000110100010000011110010"
        assert [reader.present(bits) for bits in (BOB, other_facility, ANN[:-1] + "1", ANN + "0")] == [RED] * 4
        office.edit("bob", badge="12-4217")
        assert reader.present(ANN) == RED
        assert [(each["reason"], each["details"].get("cause")) for each in door.events(type="door.refused")] == [
            ("not_in_group", None),
            ("unknown_badge", "other_facility"),
            ("unknown_badge", "bad_parity"),
            ("unknown_badge", "wrong_format"),
            ("ambiguous_badge", "several_holders"),
        ]
        office.edit("bob", badge=None)

        with reader.lock:  # it answers no poll, and then reports an old card
            reader.read(ANN)
            time.sleep(3.2)
        assert reader.signal() == RED
    assert len(door.events(type="door.granted")) == 1


def test_between_reader_and_panel_a_card_passes_only_with_its_own_face(brisk_site):
    enrol(brisk_site, "ann", "bob")
    brisk_site.edit("ann", badge="004217")
    brisk_site.edit("bob", badge="8")
    with Wire() as inward, Wire() as outward, CardReader(inward) as reader, HttpCamera() as camera:
        devices = {"reader": inward.settings(), "relay": outward.settings(), "camera": {"url": camera.url}}
        door = Door(brisk_site, require=["face", "badge"], **devices)
        with panel(outward) as running:
            for side in devices:
                await_line(door, side)
            camera.linger(frames_of("ann"))
            assert (reader.present(ANN), reader.present(BOB)) == (GREEN, RED)
        expect(brisk_site.delete(door.path), 204)
    assert cards(running) == [ANN]
    assert [each["refused_subject"] for each in door.events(reason="badge_mismatch")] == ["bob"]


def test_one_of_two_replicas_owns_a_serial_port_and_reports_the_grants_of_both(own_server, postgres):
    with Wire(serial=True) as wire:
        settings = {"database_url": postgres.new_database(), "serial_ports": f"/dev/none, {wire.url}"}
        owner = own_server(constants=BRISK_LINES, **settings).start()
        owner.site().enrol("ann", face(0), badge="12-4217")
        door = Door(owner.site(), relay=wire.settings())
        with panel(wire) as running:
            await_line(door)
            other = own_server(constants=BRISK_LINES, **settings).start()
            assert relay_of(door) == "fired"
            door.site = other.site()
            assert relay_of(door) == "fired"
        assert cards(running) == [ANN, ANN]

        owner.stop()
        with panel(wire) as running:
            assert running.sc_wait(1, 30)
            assert relay_of(door) == "fired"
        assert cards(running) == [ANN]
