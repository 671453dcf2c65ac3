"""Serves the part of ClickHouse's HTTP interface that Weir uses, over the embedded engine.

Usage: PASSWORD=... python clickhouse_http.py ENGINE PORT

Parsing, storage, deduplication and views are ClickHouse's own. This adds the login, chunked and
compressed bodies, settings from the query string, and one running query for each id.
"""

import base64
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb
import zstandard

ENGINE, PORT, PASSWORD = sys.argv[1], int(sys.argv[2]), os.environ["PASSWORD"]
running: dict[str, int] = {}


@contextmanager
def exclusive(query_id: str) -> Iterator[None]:
    if running.setdefault(query_id, threading.get_ident()) != threading.get_ident():
        raise RuntimeError(f"Code: 216. DB::Exception: Query with id = {query_id} is running")
    try:
        yield
    finally:
        del running[query_id]


def run(parameters: dict[str, str], body: bytes) -> bytes:
    statement = parameters.pop("query", None)
    output = parameters.pop("default_format", "TabSeparated")
    parameters.pop("wait_end_of_query", None)
    with closing(chdb.connect(ENGINE)) as session:
        if parameters:
            escaped = {name: re.sub(r"(['\\])", r"\\\1", it) for name, it in parameters.items()}
            session.query("SET " + ", ".join(f"{name} = '{it}'" for name, it in escaped.items()))
        if statement is None:
            return bytes(session.query(body.decode(), output).bytes())
        target, _, input_format = statement.rpartition(" FORMAT ")
        with session.send_insert(target, input_format) as insert:
            insert.append(body)
            insert.finish()
        return b""


class Interface(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        try:
            with exclusive(parameters.pop("query_id", f"thread {threading.get_ident()}")):
                body = b"".join(self.pieces())
                self.log_in()
                if self.headers["Content-Encoding"] == "zstd":
                    body = zstandard.ZstdDecompressor().stream_reader(body).readall()
                answer, code = run(parameters, body), ""
        except Exception as error:
            found = re.search(r"Code: (\d+)\..*", str(error), re.DOTALL)
            answer = (found[0] if found else str(error)).encode()
            code = found[1] if found else "1000"
        self.send_response(500 if code else 200)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
            self.send_header("Connection", "close")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def pieces(self) -> Iterator[bytes]:
        """A body that is cut short fails, for want of the next chunk's size."""
        if self.headers["Transfer-Encoding"] != "chunked":
            yield self.rfile.read(int(self.headers.get("Content-Length", "0")))
            return
        size = -1
        while size != 0:
            size = int(self.rfile.readline(), 16)
            yield self.rfile.read(size)
            self.rfile.readline()

    def log_in(self) -> None:
        basic = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if self.headers["X-ClickHouse-Key"] != PASSWORD and basic.decode() != f"default:{PASSWORD}":
            raise RuntimeError("Code: 516. DB::Exception: default: Authentication failed")

    def log_message(self, *_: object) -> None:
        pass


# The engine lives for as long as one session is open.
with closing(chdb.connect(ENGINE)):
    ThreadingHTTPServer(("127.0.0.1", PORT), Interface).serve_forever()
