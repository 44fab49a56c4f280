"""schemathesis over our own OpenAPI document. FACEGATE_TEST_EXAMPLES sets how hard; run with -s for the counts."""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.generated_faces import face
from tests.receivers import Receiver
from tests.servers import ADMIN_KEY, expect

EXAMPLES = int(os.environ.get("FACEGATE_TEST_EXAMPLES", 5))
DEVICES = ("camera", "relay", "reader")  # the service would connect to their made-up addresses
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def prepared(server):
    site = server.start().site()
    for person in range(2):
        site.enrol(f"p{person}", face(person))
    site.train(method="plsr")
    expect(site.post("/v1/doors", json={"name": "default", "rules": [], "liveness": "off"}), 201)
    return site


def test_no_request_breaks_the_service_or_its_schema(own_server, request):
    """Making up the requests takes most of the time, so each goes to both databases."""
    sites = [prepared(own_server())]
    with suppress(pytest.skip.Exception):
        sites.append(prepared(own_server(database_url=request.getfixturevalue("postgres").new_database())))
    schema = schemathesis.openapi.from_dict(sites[0].read("/openapi.json"))
    operations = [result.ok() for result in schema.get_all_operations()]
    statuses, rng = Counter(), random.Random(0)

    def send(case):
        if isinstance(case.body, dict) and "url" in case.body:
            case.body["url"] = receiver.url  # never an address that was made up
        if isinstance(case.body, dict) and case.path.startswith("/v1/doors"):
            case.body = {name: value for name, value in case.body.items() if name not in DEVICES}
        if case.path.startswith("/v1/keys/") and str(case.path_parameters.get("id")) == "1":
            return  # the key in use
        case.query = {name: value for name, value in (case.query or {}).items() if name != "wait"}
        if rng.random() < 0.7:  # made-up names alone would seldom get past "not found"
            case.query.pop("gallery", None)
            real = {"id": "p0" if "subjects" in case.path else 2 if "keys" in case.path else 1, "name": "default"}
            case.path_parameters = {name: real.get(name, 1) for name in case.path_parameters or {}}
        for site in sites:
            reply = case.call(base_url=site.server.url, headers={"X-API-Key": ADMIN_KEY}, session=session, timeout=60)
            statuses[reply.status_code] += 1
            case.validate_response(reply, checks=CHECKS)

    with Receiver() as receiver, requests.Session() as session:
        session.trust_env = False
        for operation in sorted(operations, key=lambda each: (each.method == "delete", -len(each.path))):
            if operation.path == "/v1/events/stream":
                continue  # it never ends
            strategy = operation.as_strategy()
            if operation.query or operation.body or operation.path_parameters:
                strategy |= operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
            quick = settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
            quick(given(strategy)(send))()

    assert statuses[200] > len(operations) * len(sites)
    print(f"{statuses.total()} requests to {len(operations)} operations: {dict(statuses)}")
