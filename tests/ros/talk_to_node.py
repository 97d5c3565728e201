"""Run in the ROS environment, in a new network namespace: start the node, talk to it, and report.

talk_to_node.py BUNDLE OTHER_BUNDLE REPORT
"""

import array
import fcntl
import json
import signal
import socket
import struct
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray, LabelInfo

from cameras import camera_frame
from yolo_edge.sample.scenes import scene

PICTURE = scene((5,), (360, 480))[0]
ENCODINGS = {"bgr8": "bgr", "rgb8": "rgb", "mono8": "mono8", "yuv422": "uyvy"}


class Talk:
    def __init__(self):
        self.node, self.heard, self.stamps = rclpy.create_node("test"), defaultdict(list), 0
        self.publishers = {
            kind: self.node.create_publisher(kind, topic, qos_profile_sensor_data)
            for kind, topic in ((Image, "/cam/raw"), (CompressedImage, "/cam/raw/compressed"))
        }
        self.listen(Detection2DArray, "/detections")
        self.listen(DiagnosticArray, "/diagnostics")

    def listen(self, kind, topic, qos=10):
        return self.node.create_subscription(kind, topic, self.heard[kind].append, qos)

    def until(self, condition, meanwhile=lambda: None):
        for _ in range(600):
            meanwhile()
            pause = time.monotonic() + 0.1
            while time.monotonic() < pause:
                rclpy.spin_once(self.node, timeout_sec=0.02)
                if result := condition():
                    return result
        raise TimeoutError

    def call(self, kind, name, **fields):
        client = self.node.create_client(kind, f"/yolo_edge/{name}")
        assert client.wait_for_service(60), name
        answer = client.call_async(kind.Request(**fields))
        self.until(answer.done)
        return answer.result()

    def set(self, **values):
        given = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        result = self.call(
            SetParametersAtomically, "set_parameters_atomically", parameters=given
        ).result
        return result.successful or result.reason

    def drive(self, step):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{step}"))
        assert self.call(ChangeState, "change_state", transition=transition).success, step
        return self.call(GetState, "get_state").current_state.label

    def ask(self, message):
        """Sensor QoS may lose it, so it is sent until its answer comes."""
        self.stamps += 1
        message.header.stamp.sec, message.header.stamp.nanosec = 77, 1000 * self.stamps
        message.header.frame_id = f"optical_{self.stamps}"

        def answers():
            return [m for m in self.heard[Detection2DArray] if m.header == message.header]

        answer = self.until(answers, lambda: self.publishers[type(message)].publish(message))[-1]
        assert all(each.header == message.header for each in answer.detections)
        return [
            {
                "box": [
                    d.bbox.center.position.x,
                    d.bbox.center.position.y,
                    d.bbox.size_x,
                    d.bbox.size_y,
                ],
                "theta": d.bbox.center.theta,
                "class_id": d.results[0].hypothesis.class_id,
                "score": d.results[0].hypothesis.score,
                "id": d.id,
            }
            for d in answer.detections
        ]


def image(encoding="bgr8", padding=0, picture=PICTURE):
    frame, _ = camera_frame(picture, ENCODINGS[encoding], padding)
    size = {"width": frame.width, "height": frame.height, "step": frame.stride}
    return Image(encoding=encoding, data=array.array("B", frame.buffer.tobytes()), **size)


def converse(talk, other_bundle):
    report = {f"{name} {pad}": talk.ask(image(name, pad)) for name in ENCODINGS for pad in (0, 32)}
    report["empty"] = talk.ask(image(picture=PICTURE * 0 + 114))

    def errors():
        statuses = (message.status[0] for message in talk.heard[DiagnosticArray])
        return [status for status in statuses if status.level == status.ERROR]

    malformed = image()
    malformed.data = malformed.data[:1000]
    status = talk.until(errors, lambda: talk.publishers[Image].publish(malformed))[0]
    report["error"] = status.message
    statuses = [message.status[0] for message in talk.heard[DiagnosticArray]]
    report["figures"] = {pair.key: pair.value for status in statuses for pair in status.values}
    report["answered the malformed"] = any(
        not m.header.frame_id for m in talk.heard[Detection2DArray]
    )
    report["after the error"] = talk.ask(image())

    talk.listen(
        LabelInfo,
        "/detections/labels",
        QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    )
    labels = talk.until(lambda: talk.heard[LabelInfo])[0]
    report["labels"] = [[entry.class_id, entry.class_name] for entry in labels.class_map]

    talk.listen(Image, "/detections/image")
    drawn = talk.until(lambda: talk.heard[Image], lambda: talk.ask(image()))[0]
    report["drawn"] = [
        drawn.width,
        drawn.height,
        drawn.encoding,
        drawn.data.tobytes() != PICTURE.tobytes(),
    ]

    report["refusals"] = [
        talk.set(conf=7.0),
        talk.set(classes="unicorn"),
        talk.set(bundle="nowhere"),
    ]
    assert talk.set(classes="cone, 1", track=True) is True
    report["tracked"] = [talk.ask(image()), talk.ask(image())]
    assert talk.set(classes="", track=False, compressed=True) is True
    packed = array.array("B", cv2.imencode(".png", PICTURE)[1].tobytes())
    report["compressed"] = talk.ask(CompressedImage(format="png", data=packed))

    report["states"] = [talk.drive("DEACTIVATE")]
    talk.until(lambda: not talk.publishers[CompressedImage].get_subscription_count())
    report["states"] += [talk.drive(step) for step in ("CLEANUP", "CONFIGURE", "ACTIVATE")]
    assert talk.set(bundle=other_bundle, compressed=False, conf=0.05) is True
    report["rotated"] = talk.ask(image())
    return report


def main(bundle, other_bundle, report_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as control:  # SIOCSIFFLAGS: up, loopback, running, multicast
        fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 0x1049))
    command = [sys.executable, "-m", "yolo_edge_ros.node", "--ros-args", "-r", "image:=/cam/raw"]
    missing = subprocess.run([*command, "-p", "bundle:=nowhere"], capture_output=True, text=True)
    node = subprocess.Popen([*command, "-p", f"bundle:={bundle}"])
    rclpy.init()
    try:
        report = converse(Talk(), other_bundle)
    finally:
        node.send_signal(signal.SIGINT)
        status = node.wait(30)
    report |= {"status": status, "missing": [missing.returncode, missing.stderr]}
    Path(report_path).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
