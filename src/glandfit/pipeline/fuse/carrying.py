"""The earlier home of `Carried`."""

from glandfit.pipeline.fuse.transfer import Carried as Carried
