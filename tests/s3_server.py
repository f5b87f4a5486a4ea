"""An S3 server on 127.0.0.1 (moto's) that logs its reads and can be told to fail. Import the `s3` fixture to use it."""

import logging
import threading
from contextlib import contextmanager
from itertools import count

import pytest

KEY, SECRET, REGION = "DUMMYKEY", "dummy/secret+0", "us-east-1"
_DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
_buckets = count()


class Server:
    def __init__(self, app):
        self._app = app
        self.port = None
        # The path and the bytes sent, for each GET of an object.
        self.reads = []
        # Called with a request's WSGI environment. It may answer "deny" or "cut".
        self.fault = lambda request: None

    def __call__(self, request, respond):
        fault = self.fault(request)
        if fault == "deny":
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond("403 Forbidden", [("Content-Length", str(len(_DENIED)))])
            return [_DENIED]
        body = b"".join(self._app(request, respond))
        if request["REQUEST_METHOD"] == "GET" and not request["QUERY_STRING"]:
            self.reads.append((request["PATH_INFO"], len(body)))
        return [body[: len(body) // 2] if fault == "cut" else body]

    def filesystem(self, **options):
        from pyarrow import fs

        return fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=f"127.0.0.1:{self.port}",
            scheme="http",
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
            **options,
        )

    def uri(self, path):
        """An address that carries the keys, the region and the endpoint."""
        return f"s3://{KEY}:{SECRET}@{path}?region={REGION}&scheme=http&endpoint_override=127.0.0.1:{self.port}"

    def new_bucket(self):
        name = f"bucket{next(_buckets)}"
        self.filesystem(allow_bucket_creation=True).create_dir(name)
        return name


@contextmanager
def running():
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server(create_backend_app("s3"))
    listener = make_server("127.0.0.1", 0, server, threaded=True)
    server.port = listener.server_port
    thread = threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True)
    thread.start()
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            patch.setenv("NO_PROXY", "127.0.0.1")
            patch.setenv("no_proxy", "127.0.0.1")
            yield server
    finally:
        listener.shutdown()
        thread.join()


@pytest.fixture
def s3():
    """A running `Server`, with an empty bucket named by `s3.bucket`."""
    pytest.importorskip("moto.server")
    with running() as server:
        server.bucket = server.new_bucket()
        yield server
