"""A small web application: it counts its visits in PostgreSQL."""
import os
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg2


def query(statement):
    with closing(psycopg2.connect(dbname="shop")) as connection, connection:
        with connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchone()[0]


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/health":
            text = query("select 'healthy'")
        else:
            visit = query("insert into visits default values returning id")
            text = f"{os.environ['GREETING']}, visitor {visit}"
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


query("create table if not exists visits (id serial, at timestamptz default now()); select 1")
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Shop).serve_forever()
