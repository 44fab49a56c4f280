"""The check alone, on numeric addresses: nothing is looked up, and nothing is connected to."""

import pytest

from app.errors import Invalid
from app.services.common.outgoing import parse_url, permitted_addresses


@pytest.mark.parametrize(
    "host",
    [
        *("169.254.0.1", "169.254.169.254:80", "user@169.254.0.1", "2851995649", "0xa9fe0001", "169.254.1"),
        *("[fe80::1]", "[fe80::1%25eth0]", "[::ffff:169.254.0.1]", "[64:ff9b::a9fe:1]", "[2002:a9fe:1::]"),
        *("[fd00:ec2::254]", "224.0.0.1", "0.0.0.0"),
    ],
)
def test_link_local_is_refused_however_it_is_written(host):
    with pytest.raises(Invalid) as refusal:
        permitted_addresses(parse_url(f"http://{host}/hook"))
    assert refusal.value.code == "forbidden_address"


@pytest.mark.parametrize("host", ["127.0.0.1", "192.168.1.20", "10.0.0.5", "[::1]"])
def test_a_site_s_own_network_is_allowed(host):
    assert permitted_addresses(parse_url(f"https://{host}:8443/hook")) == [host.strip("[]")]


@pytest.mark.parametrize(
    "url", ["", "hook", "file:///etc/passwd", "http://", "http://a:99999", "http://a\n", "http://xn--"]
)
def test_only_web_addresses_are_addresses(url):
    with pytest.raises(Invalid):
        parse_url(url)
