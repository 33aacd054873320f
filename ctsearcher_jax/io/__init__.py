"""Reading and writing volumes and scanpaths."""

from ctsearcher_jax.io.nifti import write_volume
from ctsearcher_jax.io.scanpaths import read_scanpaths
from ctsearcher_jax.io.tables import write_scanpaths
from ctsearcher_jax.io.volumes import VolumeFolder, read_geometry, read_volume

__all__ = ["VolumeFolder", "read_geometry", "read_scanpaths", "read_volume", "write_scanpaths", "write_volume"]
