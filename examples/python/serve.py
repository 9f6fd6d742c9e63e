"""The shop over HTTP: GET /products/7 reads a product, and PUT with a number sets its price."""

import argparse
import re
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from redis import RedisError

from cache_aside import BusyError
from database import Database
from shop import GuardedShop, connect

NUMBER = "[0-9]{1,9}"


class Handler(BaseHTTPRequestHandler):
    shop: GuardedShop

    def do_GET(self) -> None:
        self.answer(None)

    def do_PUT(self) -> None:
        length = self.headers.get("Content-Length", "")
        price = self.rfile.read(int(length)) if re.fullmatch("[0-9]", length) else b""
        if price.isdigit():
            self.answer(int(price))
        else:
            self.send_error(HTTPStatus.BAD_REQUEST, "The body must be a price")

    def answer(self, new_price: int | None) -> None:
        path = re.fullmatch(f"/products/({NUMBER})", self.path)
        try:
            if path and new_price is not None:
                self.shop.set_price(int(path[1]), new_price)
            row = self.shop.product(int(path[1])) if path else None
        except (BusyError, RedisError):
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
        if row is None:
            return self.send_error(HTTPStatus.NOT_FOUND)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(row)
        return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path, help="an SQLite file, which is made if need be")
    parser.add_argument("--levee-port", type=int, default=6379)
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    Handler.shop = GuardedShop(Database(args.database), connect(args.levee_port).execute_command)
    server = ThreadingHTTPServer(("127.0.0.1", args.port), Handler)
    print(f"http://127.0.0.1:{server.server_port}/products/7", flush=True)
    server.serve_forever()
