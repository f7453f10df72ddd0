"""What the page may ask. It names studies and files by their keys, and never by a path."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sonosweep.app import clips, measuring
from sonosweep.app.intake import TooLarge, Upload, add_demo, by_own_names
from sonosweep.app.jobs import Jobs, Stopped
from sonosweep.app.reconstruction import Reconstructed, Setup
from sonosweep.app.saving import Results
from sonosweep.app.studies import Kind, Outdated, Studies
from sonosweep.app.work import Mark, Reading, Work, decoded
from sonosweep.core.errors import InputError
from sonosweep.core.progress import watching
from sonosweep.io.errors import NO_MEMORY, is_for_want_of_memory

MAX_JSON_BYTES = 64 * 2**20
_STATUSES = {Outdated: 409, TooLarge: 413, Stopped: 499}


class Keeping(Struct):
    revision: int
    work: Work


class Sending(Struct):
    size: int


class Sent(Struct):
    name: str
    kind: Kind
    is_folder: bool = False


class Seeding(Struct):
    work: Work
    seed: Mark


class Saving(Struct):
    work: Work
    name: str


@dataclass(frozen=True)
class Routes:
    """A method takes the parts of its path, and as `body` the request's JSON.

    Those that compute are sent the work, so an answer is always about what the page asked.
    """

    studies: Studies
    results: Results
    jobs: Jobs
    quit: Callable[[], None]

    def app(self) -> Starlette:
        of_a_study: dict[str, Callable[..., Any]] = {
            "GET ": self.study,
            "DELETE ": self.delete,
            "PUT /work": self.keep,
            "POST /demo": self.demo,
            "POST /uploads": self.begin_upload,
            "PUT /uploads/{upload}": self.receive_upload,
            "POST /uploads/{upload}": self.finish_upload,
            "GET /files/{file}/frames/{number:int}": self.frame,
            "POST /files/{file}/examine": self.examine,
            "POST /reconstruct": self.reconstruct,
            "POST /reconstruction": self.reconstruction,
            "POST /voxels": self.voxels,
            "POST /seed": self.seed,
            "POST /structures/{label:int}": self.measure,
            "POST /structures/{label:int}/surface": self.surface,
            "POST /structures/{label:int}/follow": self.follow,
            "POST /distances": self.distances,
            "POST /results": self.save,
        }
        table: dict[str, Callable[..., Any]] = {
            "GET /niivue.js": self.niivue,
            "GET /reports/{key}": self.report,
            "GET /api/colours": clips.colours,
            "GET /api/studies": self.studies.listing,
            "POST /api/studies": lambda: {"study": self.studies.new().key},
            "GET /api/progress": lambda: self.jobs.progress,
            "DELETE /api/progress": self.jobs.stop,
            "GET /api/results": self.results.suggestion,
            "POST /api/quit": self.quit,
            **{key.replace(" ", " /api/studies/{study}"): act for key, act in of_a_study.items()},
        }
        routes = [
            Route(key.split()[1], self._endpoint(act), methods=key.split()[:1])
            for key, act in table.items()
        ]
        page = StaticFiles(packages=[("sonosweep.app", "page")], html=True)
        return Starlette(routes=[*routes, Mount("/", page)])

    def niivue(self) -> Response:
        return FileResponse(str(files("sonosweep.report") / "assets" / "niivue.umd.js"))

    def report(self, key: str) -> Response:
        """It has scripts of its own, so it runs without the rights of the page."""
        policy = {"Content-Security-Policy": "sandbox allow-scripts"}
        return FileResponse(self.results.report(key), headers=policy)

    def study(self, study: str) -> dict[str, Any]:
        record = self.studies[study].read()
        facts = {key: given.facts for key, given in record.files.items()}
        return {"revision": record.revision, "work": record.work, "files": facts}

    def delete(self, study: str) -> None:
        self.studies[study].delete()
        clips.forget_clips()

    def keep(self, study: str, body: Keeping) -> dict[str, int]:
        return {"revision": self.studies[study].keep(body.work, body.revision)}

    def demo(self, study: str) -> list[dict[str, Any]]:
        with self.jobs.running():
            return add_demo(self.studies[study])

    def begin_upload(self, study: str, body: Sending) -> dict[str, str]:
        return {"upload": Upload.begin(self.studies[study], body.size).folder.name}

    async def receive_upload(self, study: str, upload: str, request: Request) -> None:
        name = request.query_params.get("name", "")
        await Upload.named(self.studies[study], upload).receive(name, request.stream())

    def finish_upload(self, study: str, upload: str, body: Sent) -> dict[str, Any]:
        with self.jobs.running():
            begun = Upload.named(self.studies[study], upload)
            return begun.finish(body.name, body.kind, body.is_folder)

    def frame(self, study: str, file: str, number: int, request: Request) -> Response:
        given = self.studies[study].file(file, "clip")
        jpeg = clips.frame_jpeg(given, number, with_flow="flow" in request.query_params)
        return Response(jpeg, media_type="image/jpeg")

    def examine(self, study: str, file: str, body: Reading) -> dict[str, Any]:
        return clips.ClipInUse(self.studies[study].file(file, "clip"), body).examined()

    def reconstruct(self, study: str, body: Work) -> dict[str, Any]:
        with self.jobs.running():
            Setup.of(self.studies[study], body).reconstruct()
            return self._result(study, body).facts()

    def reconstruction(self, study: str, body: Work) -> dict[str, Any] | None:
        setup = Setup.of(self.studies[study], body)
        return setup.result().facts() if setup.is_reconstructed else None

    def voxels(self, study: str, body: Work) -> bytes:
        return self._result(study, body).voxels()

    def seed(self, study: str, body: Seeding) -> dict[str, Any]:
        with self.jobs.running():
            return measuring.grown(self._result(study, body.work), body.seed)

    def follow(self, study: str, label: int, body: Work) -> dict[str, Any]:
        with self.jobs.running():
            return measuring.followed(self._result(study, body), body.structure(label))

    def measure(self, study: str, label: int, body: Work) -> dict[str, Any]:
        return measuring.numbers(self._result(study, body), body.structure(label))

    def surface(self, study: str, label: int, body: Work) -> bytes:
        return measuring.surface(self._result(study, body), body.structure(label))

    def distances(self, study: str, body: Work) -> list[dict[str, Any]]:
        result = self._result(study, body)
        return [measuring.distance(result, marks) for marks in body.clip().distances]

    def save(self, study: str, body: Saving) -> dict[str, str]:
        with self.jobs.running():
            return self.results.save(body.name, self._result(study, body.work), body.work.clip())

    def _result(self, study: str, work: Work) -> Reconstructed:
        return Setup.of(self.studies[study], work).result()

    def _endpoint(self, act: Callable[..., Any]) -> Callable[[Request], Awaitable[Response]]:
        kinds = get_type_hints(act)

        async def answer(request: Request) -> Any:
            arguments = request.path_params | ({"request": request} if "request" in kinds else {})
            if "body" in kinds:
                arguments["body"] = decoded(await _limited_body(request), kinds["body"])
            if inspect.iscoroutinefunction(act):
                return await act(**arguments)
            with watching(lambda *_: None):  # the terminal's bars are not for the page's work
                return await run_in_threadpool(act, **arguments)

        async def endpoint(request: Request) -> Response:
            try:
                return _as_response(await answer(request))
            except InputError as error:
                words = by_own_names(error, self.studies)
                return _as_response(words, _STATUSES.get(type(error), 400))
            except ClientDisconnect:
                return Response(status_code=_STATUSES[Stopped])
            except Exception as error:
                if not is_for_want_of_memory(error):
                    raise
                return _as_response({"message": NO_MEMORY}, 400)

        return endpoint


async def _limited_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_JSON_BYTES:
            raise TooLarge(f"The work holds over {MAX_JSON_BYTES >> 20} MB.", "Delete a structure.")
    return bytes(body)


def _as_response(answer: Any, status: int = 200) -> Response:
    if isinstance(answer, Response):
        return answer
    if isinstance(answer, bytes):
        return Response(answer, media_type="application/octet-stream")
    text = msgspec.json.encode(answer, enc_hook=lambda number: number.tolist())
    return Response(text, status, media_type="application/json")
