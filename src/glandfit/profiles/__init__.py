"""Segmentation by fitting an m-rep to the image, with grey-level profile models on its spokes."""

from glandfit.profiles.fitting import ProfileFit, segment
from glandfit.profiles.model import ProfileModel
from glandfit.profiles.target import ProfileTarget
from glandfit.profiles.training import train

__all__ = ["ProfileFit", "ProfileModel", "ProfileTarget", "segment", "train"]
