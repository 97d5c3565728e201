"""Sources of frames, run through a Detector."""
