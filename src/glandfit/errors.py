"""The error that glandfit raises on purpose."""


class InputError(ValueError):
    """Input that glandfit refuses. The message gives the file, the cause and what to do.

    Example:
        >>> glandfit.read_scan("absent.nii")
        Traceback (most recent call last):
        glandfit.errors.InputError: absent.nii does not exist. Check the path.
    """
