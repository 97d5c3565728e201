"""ros2 launch yolo_edge_ros detector.launch.py bundle:=n.bundle image:=/camera/image_raw"""

from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import LifecycleNode
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

PARAMETERS = {  # type, default, description
    "bundle": (str, None, "The folder that `yolo-edge export` wrote"),
    "backend": (str, "auto", "tensorrt, openvino or onnxruntime"),
    "precision": (str, "auto", "int8, fp16 or fp32"),
    "conf": (float, "0.25", "Keep detections that score above this"),
    "track": (bool, "false", "Give each object a lasting id"),
    "compressed": (bool, "false", "Subscribe to IMAGE/compressed"),
    "bits": (int, "0", "How many bits a 16-bit camera fills"),
    "autostart": (bool, "true", "Else a lifecycle manager configures and activates it"),
}


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (_, default, description) in PARAMETERS.items()
    ]
    values = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _, _) in PARAMETERS.items()
    }
    node = LifecycleNode(
        package="yolo_edge_ros",
        executable="detector",
        name="yolo_edge",
        namespace="",
        parameters=[values],
        remappings=[("image", LaunchConfiguration("image"))],
        output="screen",
    )
    image = DeclareLaunchArgument("image", default_value="image", description="The camera's topic")
    return LaunchDescription([*arguments, image, node])
