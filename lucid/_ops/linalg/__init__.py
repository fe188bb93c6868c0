"""The functions of `lucid.linalg`, one file per job."""
