"""The work behind each `ctsearcher` command. A module's `run` takes the command's options by name."""
