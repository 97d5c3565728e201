"""Frames from files, cameras and networks, through a Detector, and tracked over time."""
