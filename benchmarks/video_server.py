"""An MJPEG camera on loopback. Each frame shows the time at which it was sent, as a bar code.

video_server.py PORT RATE [PICTURE]
"""

import base64
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

LOGIN = "robot:s3cret"
BITS, CELL = 32, 8


def stamped(picture: NDArray[Any], seconds: float) -> NDArray[Any]:
    bits = (int(seconds * 1000) >> np.arange(BITS)) & 1
    picture[:CELL, : BITS * CELL] = (255 * bits).repeat(CELL)[:, None]
    return picture


def age_of(picture: NDArray[Any]) -> float:
    """In seconds."""
    bits = picture[CELL // 2, CELL // 2 : BITS * CELL : CELL, 0] > 127
    return (int(time.time() * 1000) - int((bits << np.arange(BITS)).sum())) % (1 << BITS) / 1000


class Camera(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        picture: Any = (
            cv2.imread(sys.argv[3]) if sys.argv[3:] else np.full((192, 256, 3), 99, np.uint8)
        )
        period = 1 / float(sys.argv[2])
        try:
            while True:
                time.sleep(period - time.time() % period)
                jpeg = cv2.imencode(".jpg", stamped(picture, time.time()))[1].tobytes()
                header = (
                    f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                )
                self.wfile.write(header.encode() + jpeg + b"\r\n")
        except ConnectionError:
            pass

    def log_message(self, *arguments: Any) -> None:
        pass


class VideoServer:
    """Runs this file in a process that can be killed, and started again on the same port."""

    def __init__(self, rate: float = 60, picture: Path | None = None) -> None:
        self._port, self._arguments = 0, [rate, *filter(None, [picture])]
        self.start()
        self.url = f"http://{LOGIN}@127.0.0.1:{self._port}/camera"

    def start(self) -> None:
        command = [sys.executable, __file__, self._port, *self._arguments]
        self._process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)
        assert self._process.stdout
        with self._process.stdout as output:
            self._port = int(output.readline())

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Camera)
    print(server.server_port, flush=True)
    server.serve_forever()
