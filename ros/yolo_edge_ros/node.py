"""The lifecycle node: configuring loads the model, and activating subscribes."""

import sys
from dataclasses import fields, replace
from time import perf_counter
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.executors import ExternalShutdownException
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, LabelInfo

from yolo_edge import YoloEdgeError, annotated
from yolo_edge_ros import messages
from yolo_edge_ros.health import Health
from yolo_edge_ros.settings import Job, Settings
from yolo_edge_ros.worker import Worker

SUCCESS = TransitionCallbackReturn.SUCCESS

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class DetectorNode(LifecycleNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("yolo_edge", **options)
        values = {}
        for setting in fields(Settings):
            described = ParameterDescriptor(description=setting.metadata["description"])
            values[setting.name] = self.declare_parameter(
                setting.name, setting.default, described
            ).value
        self.settings = Settings(**values)
        self.add_on_set_parameters_callback(self._change)

        self._detections = self.create_lifecycle_publisher(Detection2DArray, "detections", 10)
        self._pictures = self.create_lifecycle_publisher(Image, "detections/image", 1)
        self._labels = self.create_publisher(LabelInfo, "detections/labels", _LATCHED)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(1.0, self._report)
        self._health = Health()
        self._job: Job | None = None
        self._worker: Worker | None = None
        self._camera: Any = None

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._use(Job(self.settings))
        except YoloEdgeError as error:
            self.get_logger().error(str(error))
            return TransitionCallbackReturn.FAILURE
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._worker = Worker(self._process)
        self._subscribe()
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.stop()
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.stop()
        if self._job:
            self._job.detector.close()
        self._job = None
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def stop(self) -> None:
        if self._worker:
            self.destroy_subscription(self._camera)
            self._worker.stop()
        self._worker = self._camera = None

    def _subscribe(self) -> None:
        if self._camera:
            self.destroy_subscription(self._camera)
        kind, topic = Image, "image"
        if self.settings.compressed:  # image_transport's convention, below the remapped name
            kind, topic = CompressedImage, f"{self.resolve_topic_name(topic)}/compressed"
        self._camera = self.create_subscription(kind, topic, self._receive, qos_profile_sensor_data)

    def _change(self, parameters: list[Parameter]) -> SetParametersResult:
        """A change that does not work is refused, and the node goes on as it was."""
        ours = {given.name: given.value for given in parameters if hasattr(Settings, given.name)}
        before, settings = self.settings, replace(self.settings, **ours)
        try:
            job = self._job and Job(settings, self._job)
        except YoloEdgeError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        if job:
            self._use(job)
        if self._camera and settings.compressed != before.compressed:
            self._subscribe()
        return SetParametersResult(successful=True)

    def _use(self, job: Job) -> None:
        if not self._job or job.detector is not self._job.detector:
            self.get_logger().info(f"Running {job.settings.bundle}: {job.detector.executes}")
        self._job = job  # an earlier Detector is freed once the frame that it is on is done
        self._labels.publish(
            messages.label_info(job.detector.names, job.settings.conf, self._now())
        )

    def _receive(self, message: Image | CompressedImage) -> None:
        self._health.count("received")
        if self._worker and self._worker.offer((message, perf_counter())):
            self._health.count("dropped")

    def _process(self, received: tuple[Any, float]) -> None:
        (message, arrived), job = received, self._job
        assert job
        try:
            frame, found = job.run(message)
            self._detections.publish(messages.detection_array(found, message.header))
            self._health.processed(perf_counter() - arrived)
            if self._pictures.get_subscription_count():
                picture = annotated(frame, found, job.detector.task)
                self._pictures.publish(messages.bgr_image(picture, message.header))
        except Exception as error:
            # No array goes out: an empty one would say that the way is clear.
            self._health.failed(str(error))
            self.get_logger().error(f"Skipped an image: {error}", throttle_duration_sec=5)

    def _report(self) -> None:
        if self._worker and self._job:
            status = self._health.status(
                self.get_fully_qualified_name(), self._job.detector.executes
            )
            self._diagnostics.publish(DiagnosticArray(header=self._now(), status=[status]))

    def _now(self) -> Header:
        return Header(stamp=self.get_clock().now().to_msg())


def main() -> None:
    rclpy.init()
    node = DetectorNode()
    try:
        if node.settings.autostart:
            if node.trigger_configure() != SUCCESS:
                sys.exit(1)
            node.trigger_activate()
        rclpy.spin(node)
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    finally:
        node.stop()
        node.destroy_node()
        rclpy.try_shutdown()


if __name__ == "__main__":
    main()
