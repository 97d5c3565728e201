"""An MJPEG camera on loopback. Each frame shows the time at which it was sent, as a bar code.

video_server.py PORT RATE [PICTURE]
"""

import base64
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

LOGIN = "robot:s3cret"
BITS, CELL = 32, 8


def stamped(picture, seconds):
    bits = (int(seconds * 1000) >> np.arange(BITS)) & 1
    picture[:CELL, : BITS * CELL] = (255 * bits).repeat(CELL)[:, None]
    return picture


def age_of(picture):
    """In seconds."""
    bits = picture[CELL // 2, CELL // 2 : BITS * CELL : CELL, 0] > 127
    return (int(time.time() * 1000) - int((bits << np.arange(BITS)).sum())) % (1 << BITS) / 1000


class Camera(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        picture = cv2.imread(sys.argv[3]) if sys.argv[3:] else np.full((192, 256, 3), 99, np.uint8)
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

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Camera)
    print(server.server_port, flush=True)
    server.serve_forever()
