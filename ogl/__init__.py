"""Orthogonal Gradient Learning for any PyTorch model and optimizer."""

from ogl.optimizer import OGL
from ogl.projection import project
from ogl.settings import Settings
from ogl.space import GradientSpace

__all__ = ["OGL", "GradientSpace", "Settings", "project"]
