"""An Ed-Fi server with the reference server's faults: windows filter on a row's latest change, and
pages go by offset, in the order of the key."""

import base64
import contextlib
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

KEY, SECRET = "district", "a-secret-of-the-mock"
KEYS = {"schools": "schoolId", "students": "studentUniqueId", "staffs": "staffUniqueId"}


def _swagger():
    text, number = {"type": "string"}, {"type": "integer", "format": "int32"}
    identity = {"x-Ed-Fi-isIdentity": True}
    school = {"$ref": "#/definitions/edFi_schoolReference"}
    definitions = {"edFi_schoolReference": {"properties": {"schoolId": number | identity}}}
    paths = {}
    for resource, key in KEYS.items():
        properties = {"id": text, key: number | identity, "name": text}
        properties |= {"schoolReference": school} if resource == "students" else {}
        definitions[f"edFi_{resource[:-1]}"] = {"properties": properties, "required": [key]}
        page = {"type": "array", "items": {"$ref": f"#/definitions/edFi_{resource[:-1]}"}}
        paths[f"/ed-fi/{resource}"] = {"get": {"responses": {"200": {"schema": page}}}}
    return {"swagger": "2.0", "paths": paths, "definitions": definitions}


class Ods:
    """`before` is called with each request's path and query, and may give a status to fail with."""

    def __init__(self):
        self.url, self.version, self.oldest = "", 0, 0
        self.rows = {resource: {} for resource in KEYS}
        self.deletes = {resource: [] for resource in KEYS}
        self.key_changes = {resource: [] for resource in KEYS}
        self.tokens, self.numbers = set(), itertools.count()
        self.before = lambda path, query: None
        # The school year in its paths, and the schools that the client may not read.
        self.year, self.hidden = "", set()

    def put(self, resource, key, name="", school=None):
        self.version += 1
        row = self.rows[resource].setdefault(key, {"id": f"{next(self.numbers):032x}"})
        row |= {KEYS[resource]: key, "name": name, "_etag": str(self.version)}
        if school is not None:
            row["schoolReference"] = {"schoolId": school, "link": {"rel": "School"}}

    def delete(self, resource, key):
        self.version += 1
        row = self.rows[resource].pop(key)
        change = {"id": row["id"], "changeVersion": self.version}
        self.deletes[resource].append(change | {"keyValues": {KEYS[resource]: key}})

    def move_school(self, old, new):
        row = self.rows["schools"][new] = self.rows["schools"].pop(old)
        self.put("schools", new, row["name"])
        keys = {"oldKeyValues": {"schoolId": old}, "newKeyValues": {"schoolId": new}}
        self.key_changes["schools"].append({"id": row["id"], "changeVersion": self.version} | keys)
        for key, student in self.rows["students"].items():
            if student["schoolReference"]["schoolId"] == old:
                self.put("students", key, student["name"], new)

    def _listed(self, resource, route, query):
        lists = {"deletes": self.deletes[resource], "keyChanges": self.key_changes[resource]}
        low, high = int(query.get("minChangeVersion", 0)), int(query.get("maxChangeVersion", 2**62))
        key = KEYS[resource]
        hidden = self.hidden if resource == "schools" else ()
        rows = [row for at, row in sorted(self.rows[resource].items()) if at not in hidden]
        return [
            row
            for row in lists.get(route, rows)
            if low <= int(row.get("_etag") or row["changeVersion"]) <= high
            and (key not in query or query[key] == str(row[key]))
        ]

    def answer(self, path, query, authorization):
        """The status, the body and further headers."""
        if status := self.before(path, query):
            return status, {"detail": f"refused {authorization} with {SECRET}"}, {}
        data = f"/data/v3{self.year}"
        urls = {"oauth": f"{self.url}/oauth/token", "dataManagementApi": f"{self.url}{data}/"}
        documents = {
            "/": {"version": "7.1", "urls": urls},
            "/metadata": [{"name": "Resources", "endpointUri": f"{self.url}/swagger.json"}],
            "/swagger.json": _swagger(),
        }
        if path in documents:
            return 200, documents[path], {}
        if path == "/oauth/token":
            if authorization != "Basic " + base64.b64encode(f"{KEY}:{SECRET}".encode()).decode():
                return 401, {"error": "invalid_client"}, {}
            self.tokens.add(token := f"token-of-the-mock-{next(self.numbers)}")
            return 200, {"access_token": token, "expires_in": 1800}, {}
        if authorization.removeprefix("Bearer ") not in self.tokens:
            return 401, {}, {}
        if path == f"/changeQueries/v1{self.year}/availableChangeVersions":
            return (
                200,
                {"oldestChangeVersion": self.oldest, "newestChangeVersion": self.version},
                {},
            )
        if not path.startswith(data):
            return 404, {}, {}
        resource, _, route = path.removeprefix(f"{data}/ed-fi/").partition("/")
        if resource == "staffs":
            return 403, {"detail": "Access is denied."}, {}
        rows, offset = self._listed(resource, route, query), int(query.get("offset", 0))
        total = {"Total-Count": len(rows)} if query.get("totalCount") == "true" else {}
        return 200, rows[offset : offset + int(query.get("limit", 25))], total


@contextlib.contextmanager
def running():
    ods = Ods()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url, authorization = urlsplit(self.path), self.headers.get("Authorization", "")
            status, body, headers = ods.answer(url.path, dict(parse_qsl(url.query)), authorization)
            body = json.dumps(body).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        ods.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield ods
        finally:
            server.shutdown()
