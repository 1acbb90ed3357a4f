"""The version of the installed package."""

from importlib.metadata import PackageNotFoundError, version

try:
    __version__ = version("ogl-bench")
except PackageNotFoundError:  # a checkout that is used without installing it
    __version__ = "0+unknown"
