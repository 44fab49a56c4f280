"""`facegate identify`, `train` and `status`, which ask a running server."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.errors import Invalid, TooLarge
from app.terminal import (
    DEFAULT_URL,
    SOME_REFUSED,
    AsJson,
    CaFile,
    Cropped,
    InGallery,
    Key,
    Url,
    concerns_one_item,
    connect,
    counted,
    legible,
    progress_bar,
    read_gallery,
    read_photo,
    say,
    say_columns,
    say_json,
)

if TYPE_CHECKING:
    from facegate_client import Facegate, Model


def identify(
    photos: Annotated[list[Path], typer.Argument(help="Image files.")],
    cropped: Cropped = False,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    gallery: InGallery = None,
    ca_file: CaFile = None,
) -> None:
    """Say who is in each photo, as a trial that opens no door. The exit status is 0 only if all are matches."""
    with connect(url, key, gallery, ca_file) as server:
        answers = [{"file": str(photo), **_try_photo(server, photo, cropped)} for photo in photos]
    if as_json:
        say_json(answers)
    else:
        say_columns((answer["file"], *_in_words(answer)) for answer in answers)
    if any(answer.get("decision") != "match" for answer in answers):
        raise typer.Exit(SOME_REFUSED)


def _try_photo(server: "Facegate", photo: Path, cropped: bool) -> Mapping[str, Any]:
    from facegate_client import FacegateError

    try:
        return server.identify(read_photo(photo), cropped=cropped, dry_run=True)
    except (Invalid, TooLarge, FacegateError) as error:
        if isinstance(error, FacegateError) and not concerns_one_item(error):
            raise
        return {"error": {"code": error.code, "detail": error.detail}}


def _in_words(answer: dict[str, Any]) -> list[str]:
    if "error" in answer:
        return ["error", answer["error"]["detail"]]
    words = [answer["decision"], answer["subject"], answer["name"] and f"({answer['name']})"]
    if answer["similarity"] is not None:
        words.append(f"similarity {answer['similarity']:.2f}, threshold {answer['threshold']:.2f}")
    words += [face["reason"]["detail"] for face in answer["faces"] if face["reason"]]
    return list(filter(None, words))


def train(
    method: Annotated[str, typer.Option("--method", "-m", help="Such as plsr; auto compares several.")] = "auto",
    features: Annotated[str | None, typer.Option(help="embedding, pixels or gabor. Default: the method's.")] = None,
    decision: Annotated[str | None, typer.Option(help="threshold, or response for the paper's own rule.")] = None,
    param: Annotated[list[str] | None, typer.Option(help="A method's parameter, as NAME=VALUE; repeat it.")] = None,
    activate: Annotated[
        bool | None, typer.Option(help="Default: it starts serving unless it is clearly worse than what serves.")
    ] = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    gallery: InGallery = None,
    ca_file: CaFile = None,
) -> None:
    """Train a model and wait for it. If you interrupt this, the server carries on."""
    params = dict(map(_parameter, param or []))
    request = {"method": method, "features": features, "decision": decision, "params": params, "activate": activate}
    with connect(url, key, gallery, ca_file) as server, progress_bar() as bar:
        task = bar.add_task("Waiting for a worker", total=1)
        model = server.train(
            lambda job: bar.update(task, completed=job["progress"], description=job["message"] or None),
            **{name: value for name, value in request.items() if value is not None},
        )
    if as_json:
        say_json(model)
    else:
        _show_model(model)
    if warning := model["report"].get("warning"):
        typer.echo(f"Warning: {legible(warning)}", err=True)


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter("Write --param NAME=VALUE.")
    try:
        return name, json.loads(value, parse_constant=str)
    except ValueError:
        return name, value


def _show_model(model: "Model") -> None:
    from app.evaluation.findings import RATES
    from app.evaluation.report import percent

    seen, report = model["trained_on"], model["report"]
    say(
        f"Model {model['id']}, {model['method']} on {model['features']}, is {'' if model['active'] else 'not '}active. "
        f"It learnt from {counted(seen['photos'], 'photo')} of {counted(seen['subjects'], 'person', 'people')}."
    )
    say_columns(
        (
            f"  {title}",
            percent(report[rate]),
            f"({report[rate]['count']:,} of {report[rate]['of']:,})",
            f"plain templates: {percent(report['templates'][rate])}" if "templates" in report else "",
        )
        for rate, title in RATES.items()
    )
    say(*report["notes"])
    if reason := model.get("not_activated"):
        say(reason, "To have a model serve whatever its report card says, train with --activate.")


def status(
    as_json: AsJson = False, url: Url = DEFAULT_URL, key: Key = None, gallery: InGallery = None, ca_file: CaFile = None
) -> None:
    """Show the server, the gallery, its model and its jobs, as far as the key may see them."""
    with connect(url, key, gallery, ca_file) as server:
        state = {"server": server.request("GET", "/readyz"), "key": server.request("GET", "/v1/whoami")}
        rights = state["key"]["rights"]
        state |= {"gallery": read_gallery(server) if "find" in rights else None, "model": None, "jobs": None}
        if "admin" in rights:
            model_id, name = state["gallery"]["active_model_id"], state["gallery"]["name"]
            state["model"] = model_id and server.request("GET", f"/v1/models/{model_id}")
            jobs = server.request("GET", "/v1/jobs", query={"gallery": name})["items"]
            state["jobs"] = [job for job in jobs if not job["finished_at"]]
    if as_json:
        say_json(state)
    else:
        say_columns(_status_rows(state))


def _status_rows(state: dict[str, Any]) -> Iterator[tuple[str, str]]:
    server, key, gallery, model = (state[part] for part in ("server", "key", "gallery", "model"))
    yield "Server", server["status"]
    if server.get("standby"):
        yield "Standby", "no door opens, and no camera, relay, webhook or broker is contacted, until `facegate resume`"
    yield "Key", f"{key['name']} ({key['role']})"
    if gallery:
        size = f"{counted(gallery['subjects'], 'person', 'people')}, {counted(gallery['photos'], 'photo')}"
        yield "Gallery", f"{gallery['name']}: {size}, {gallery['pipeline']} pipeline"
        aim = f"aiming to accept {gallery['target_fpir'] * 100:g}% of strangers"
        yield "Threshold", f"{gallery['threshold']:.2f}, {aim}"
    if model:
        stale = "; photos have changed since" if model["stale"] else ""
        yield "Model", f"{model['id']}, {model['method']} on {model['features']}{stale}"
    elif gallery:
        yield "Model", str(gallery["active_model_id"] or "none trained; the stored templates answer")
    for job in state["jobs"] or []:
        yield "Job", f"{job['id']}, {job['kind']}: {job['status']}, {job['progress']:.0%}"
    if notice := (gallery or server)["notice"]:
        yield "Notice", notice
