"""From a recorded reading to a 3D gaze dataset, as in section 2.2 of CT-ScanGaze. Nothing leaves the machine."""
