import re
from pathlib import Path

from app.addons import installed
from app.cli import add_addon_commands, cli
from app.services.activity.event_types import DETAILS
from app.settings import Settings

OTHER_PROTOCOLS = ("CompreFace", "DeepStack", "SCIM")
ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("clients/*/*.md"), *ROOT.glob("examples/*.md")]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `FACEGATE_(\w+)`", page("deployment"), re.MULTILINE)
    kinds = [Settings, *(addon.settings for addon in installed() if addon.settings)]
    assert sorted(documented) == sorted(name.upper() for kind in kinds for name in kind.model_fields)


def test_every_route_is_documented_with_its_right(server):
    paths = server.site().read("/openapi.json")["paths"]
    served = {
        (method.upper(), path, operation.get("x-right", "none"))
        for path, operations in paths.items()
        for method, operation in operations.items()
        if operation["tags"][0] not in OTHER_PROTOCOLS
    }
    assert set(re.findall(r"^\| `([A-Z]+) (/\S*)` \| (\w+) \|", page("api"), re.MULTILINE)) == served


def test_every_event_type_is_documented_with_its_details():
    rows = re.findall(r"^\| (`\w+\.\w+`.*?) \|(.*?)\|", page("integrations"), re.MULTILINE)
    documented = {
        event_type: set(re.findall(r"`(\w+)`", details))
        for types, details in rows
        for event_type in re.findall(r"`([\w.]+)`", types)
    }
    every = DETAILS | {event_type: details for addon in installed() for event_type, details in addon.events.items()}
    assert documented == {event_type: set(details.__annotations__) for event_type, details in every.items()}


def test_every_command_is_documented():
    add_addon_commands()
    names = [command.name or command.callback.__name__.replace("_", "-") for command in cli.registered_commands]
    assert [name for name in names if not re.search(rf"(facegate |`){name}\b", page("cli"))] == []


def test_every_page_is_listed_and_every_link_leads_somewhere():
    assert [each.name for each in MANUAL if f"(docs/{each.name})" not in (ROOT / "README.md").read_text()] == []
    for source in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", source.read_text()):
            text = (source.parent / target if target else source).read_text(errors="replace")
            headings = [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", text)
            ]
            assert not anchor or anchor in headings, (source.name, target, anchor)
