"""The four models that CT-ScanGaze compares with, in 3D as its appendix E describes them."""
