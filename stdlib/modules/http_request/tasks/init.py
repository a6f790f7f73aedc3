#!/usr/bin/env python3
import http.client
import json
import os
import ssl
import sys
from urllib.parse import urljoin, urlsplit

sys.path.append(os.path.join(os.path.dirname(__file__), "../../python_task_helper/files"))
from task_helper import TaskError, TaskHelper

SILENCE_SECONDS = 60
CREDENTIALS = ("authorization", "cookie")


def fail(kind, msg):
    raise TaskError(msg, "http_request/%s-error" % kind)


def connect(url, args):
    if url.scheme == "http":
        return http.client.HTTPConnection(url.hostname, url.port or 80, SILENCE_SECONDS)
    context = ssl.create_default_context(cafile=args.get("cacert"))
    if args.get("cert"):
        context.load_cert_chain(args["cert"], args.get("key"))
    return http.client.HTTPSConnection(
        url.hostname, url.port or 443, timeout=SILENCE_SECONDS, context=context
    )


def exchange(url, args, headers, body):
    if url.scheme not in ("http", "https") or not url.hostname:
        fail("connect", "The URL must start with http:// or https:// and a host")
    try:
        connection = connect(url, args)
        path = (url.path or "/") + ("?" + url.query if url.query else "")
        connection.request(args["method"].upper(), path, body, headers)
        response = connection.getresponse()
        return response, response.read()
    except (OSError, http.client.HTTPException) as error:
        fail("connect", "Failed to connect to %s: %s" % (url.hostname, error))


def encode(body, is_json):
    if body is None or isinstance(body, str):
        return body and body.encode()
    if not is_json:
        fail("body-type", "Without json_endpoint, the body must be text")
    return json.dumps(body).encode()


def decode(response, content, is_json):
    if response.status in (204, 304):
        return None
    text = content.decode(response.headers.get_content_charset("utf-8"), "replace")
    try:
        return json.loads(text) if is_json else text
    except ValueError as error:
        fail("json-parse", "The answer, with status %d, is not JSON: %s" % (response.status, error))


class Request(TaskHelper):
    def task(self, args):
        is_json = args["json_endpoint"]
        url = urlsplit(urljoin(args["base_url"], args.get("path") or ""))
        body = encode(args.get("body"), is_json)
        headers = {name.lower(): value for name, value in (args.get("headers") or {}).items()}
        if is_json:
            headers.setdefault("content-type", "application/json")
        for _ in range(args["max_redirects"] + 1):
            response, content = exchange(url, args, headers, body)
            location = response.status // 100 == 3 and response.getheader("location")
            if not (location and args["follow_redirects"]):
                return {"body": decode(response, content, is_json), "status_code": response.status}
            previous, url = url, urlsplit(urljoin(url.geturl(), location))
            if (url.scheme, url.netloc) != (previous.scheme, previous.netloc):
                headers = {name: headers[name] for name in headers if name not in CREDENTIALS}
        fail("too-many-redirects", "Too many redirects (max: %d)" % args["max_redirects"])


Request().run()
