"""Run in the ROS environment: generate vision_msgs, which has no wheel, and install it there."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

FIELDS = {
    "Point2D": "float64 x; float64 y",
    "Pose2D": "Point2D position; float64 theta",
    "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "ObjectHypothesis": "string class_id; float64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis; "
    "geometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header; ObjectHypothesisWithPose[] results; "
    "BoundingBox2D bbox; string id",
    "Detection2DArray": "std_msgs/Header header; Detection2D[] detections",
    "VisionClass": "uint16 class_id; string class_name",
    "LabelInfo": "std_msgs/Header header; VisionClass[] class_map; float32 threshold",
}
PACKAGE = """<package format="3">
<name>vision_msgs</name><version>4.1.1</version><description>For tests</description>
<maintainer email="none@example.invalid">tests</maintainer><license>Apache-2.0</license>
<member_of_group>rosidl_interface_packages</member_of_group>
</package>"""
BUILD = """cmake_minimum_required(VERSION 3.20)
project(vision_msgs)
foreach(name ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${name} REQUIRED)
endforeach()
# The wheels name the Python headers of the machine that built them.
get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "generator_py$")
set_target_properties(${imported} PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "" INTERFACE_LINK_LIBRARIES "")
file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(vision_msgs ${messages} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""


def main():
    with tempfile.TemporaryDirectory() as scratch:
        source, build = Path(scratch), Path(scratch, "build")
        (source / "msg").mkdir()
        for name, fields in FIELDS.items():
            (source / "msg" / f"{name}.msg").write_text(fields.replace("; ", "\n") + "\n")
        (source / "package.xml").write_text(PACKAGE)
        (source / "CMakeLists.txt").write_text(BUILD)
        settings = [f"-DCMAKE_{name}={sys.prefix}" for name in ("PREFIX_PATH", "INSTALL_PREFIX")]
        settings += [f"-DPython3_EXECUTABLE={sys.executable}", "-DBUILD_TESTING=OFF"]
        env = {**os.environ, "AMENT_PREFIX_PATH": sys.prefix}
        for step in (
            ["-S", source, "-B", build, *settings],
            ["--build", build, "-j2", "-t", "install"],
        ):
            subprocess.run(
                [Path(sys.prefix, "bin", "cmake"), *step],
                check=True,
                env=env,
                stdout=subprocess.DEVNULL,
            )


if __name__ == "__main__":
    main()
