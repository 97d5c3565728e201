"""A ROS 2 node around `yolo_edge.Detector`."""
