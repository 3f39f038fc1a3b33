"""The release. It stands here, so that no layer imports the top of the package."""

__version__ = "0.1.0"
