"""What radiotherapy brings, simulated on a real T2 scan whose gland is known.

    python benchmarks/radiotherapy_simulation.py [CASE]...

draws every condition on a few PROMISE12 cases, to build/radiotherapy/CASE.png.

These are simulations, and no stand-in for patients' scans. They test the network, so they share no
code with its augmentation and must not be trained on. Each function takes a scan, the gland's mask
on its grid and a NumPy generator, and returns a `Simulated`. Sizes left out are drawn at random.
"""

import sys
import zlib
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from common import BUILD, DATA
from scipy import fft, ndimage

from glandfit.geometry import Grid, Volume
from glandfit.io.read import read_mask, read_scan


@dataclass(frozen=True)
class Simulated:
    scan: Volume
    gland: Volume
    """The true gland, on the new scan's grid. It takes in a catheter, fiducials and a cavity."""
    added: Volume | None = None
    """The mask of what was put in: the gel, the catheter, the fiducials or the cavity."""


class Pelvis:
    """A scan in axial order, with millimetres from the gland's centre along its three axes."""

    def __init__(self, scan, gland):
        self.given = scan.grid
        self.grid = scan.grid.axial()
        self.image = scan.axial().array.astype(np.float32)
        self.gland = gland.axial().array.astype(bool)
        self.spacing = self.grid.spacing
        self.centre = np.argwhere(self.gland).mean(0)
        self.up, self.back, self.left = np.ix_(
            *(
                ((np.arange(size) - middle) * step).astype(np.float32)
                for size, middle, step in zip(
                    self.image.shape, self.centre, self.spacing, strict=True
                )
            )
        )
        self.slices = np.flatnonzero(self.gland.any((1, 2)))
        self.apex, self.base = self.up.ravel()[self.slices[[0, -1]]]
        self.half_width = np.ptp(self.left.ravel()[self.gland.any((0, 1))]) / 2
        self.tissue = float(np.median(self.image[self.gland]))

    def shading(self):
        """The coil's gain, 1 in the gland: a plane through the logarithms of the gland's voxels."""
        values = np.log(self.image[self.gland].clip(0.1 * self.tissue))
        depth = np.broadcast_to(self.back, self.image.shape)[self.gland]
        slope = np.clip(np.polyfit(depth, values, 1)[0], 0, 0.03)
        return np.exp(slope * self.back.clip(-40, 30))

    def fluid(self):
        """Urine's signal at the gland's centre: that of the brightest voxels in it and in front."""
        near = (np.abs(self.left) < 35) & (self.back > -45) & (self.back < 0)
        return max(
            1.7 * self.tissue, float(np.percentile((self.image / self.shading())[:, near[0]], 99))
        )

    def noise(self):
        """The deviation of the scan's own noise, from the gland's finest detail."""
        detail = self.image - ndimage.uniform_filter(self.image, (1, 3, 3))
        return 1.1 * float(np.median(np.abs(detail[self.gland])))

    def filled(self, image, share, signal, random):
        """An image with a material in this share of each voxel, with the scan's noise."""
        grain = ndimage.gaussian_filter(
            random.standard_normal(image.shape, np.float32), (0, 0.5, 0.5)
        )
        material = np.abs(signal + 1.5 * self.noise() * grain)
        return image + share * (material - image)

    def share(self, depth_mm):
        """How much of each voxel lies inside a shape, from its depth inside it."""
        return np.clip(0.5 + depth_mm / (1.5 * self.spacing[1]), 0, 1).astype(np.float32)

    def urethra(self):
        """For each slice, how far back the urethra lies: in the midline, ahead of the middle."""
        back = []
        for index in self.slices:
            rows = self.back.ravel()[self.gland[index].any(1)]
            rise = (self.up.ravel()[index] - self.apex) / max(self.base - self.apex, 1)
            back.append(rows[0] + (0.5 - 0.3 * rise**2) * np.ptp(rows))
        curve = np.polyfit(self.up.ravel()[self.slices], back, min(2, len(back) - 1))
        return np.polyval(curve, self.up.clip(self.apex, self.base))

    def result(self, image, added=None):
        def placed(array):
            return Volume(array, self.grid).resampled(self.given, nearest=True)

        return Simulated(
            placed(image.astype(np.float32)),
            placed(self.gland),
            None if added is None else placed(added),
        )


def _smooth_noise(shape, spacing, scale_mm, random):
    """A random field of deviation 1 that changes over about this distance."""
    knots = np.ceil(np.array(shape) * spacing / scale_mm).astype(int) + 2
    field = random.standard_normal(knots).astype(np.float32)
    for axis, size in enumerate(shape):
        apart = np.linspace(0.5, knots[axis] - 1.5, size)[:, None] - np.arange(knots[axis])
        weights = np.exp(-(apart**2) / 0.8).astype(np.float32)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        field = np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)
    return field


def spacer(scan, gland, random, thickness_mm=None, brightness=None):
    """A lens of gel behind the gland, which pushes the rectum and what lies around it back.

    `thickness_mm` is 6 to 15. `brightness` runs from the gland's signal at 0 to urine's at 1:
    hydrogel is near 1, and 0.3 is as grey as the peripheral zone. The gland's voxels are untouched.
    """
    pelvis = Pelvis(scan, gland)
    thickness_mm = thickness_mm or random.uniform(6, 15)
    brightness = brightness or random.choice([1.0, 0.3])
    shape, pixel = pelvis.image.shape, pelvis.spacing[1]

    # The plane that the gel opens: the gland's back wall, carried on past its sides and its ends.
    last = shape[1] - 1 - pelvis.gland[:, ::-1].argmax(1)
    behind = np.where(pelvis.gland.any(1), last + 0.5, np.nan)
    known = np.abs(pelvis.left[0]) < 0.75 * pelvis.half_width
    known = known & (behind > pelvis.centre[1] - 5 / pixel)
    nearest = ndimage.distance_transform_edt(
        ~known, pelvis.spacing[[0, 2]], return_distances=False, return_indices=True
    )
    wall = behind[tuple(nearest)]
    # Where the base turns forward, the gel goes on upward, behind the seminal vesicles.
    wall[int(pelvis.centre[0]) :] = np.maximum.accumulate(wall[int(pelvis.centre[0]) :])
    wall = ndimage.gaussian_filter(wall, 2.0 / pelvis.spacing[[0, 2]])
    wall = np.fmax(wall, behind)[:, None] + random.uniform(0.3, 1.8) / pixel

    length = pelvis.base - pelvis.apex
    along = (pelvis.up - random.uniform(-0.15, 0.1) * length) / (length * random.uniform(0.5, 0.65))
    half_width = np.clip(pelvis.half_width * random.uniform(0.7, 0.95), 14, 24)
    across = (pelvis.left - random.normal(0, 2.5)) / half_width
    lumps = 1 + 0.12 * _smooth_noise((shape[0], 1, shape[2]), pelvis.spacing, 12, random)
    lens = np.clip(1 - along**2 - across**2, 0, None) ** 0.7 * lumps
    gap = lens * (thickness_mm / lens.max() / pixel)

    # Tissue is stiffer than a stack of columns, so further back the push is wider and weaker.
    rows = np.arange(shape[1], dtype=np.float32)[:, None]
    beyond = np.clip(rows - wall - gap, 0, None) * pixel
    wide = ndimage.gaussian_filter(gap, 8 / pelvis.spacing, mode="nearest")
    push = (wide + (gap - wide) * np.exp(-beyond / 12)) * np.exp(-((beyond / 45) ** 2))
    source = np.where(rows > wall, np.maximum(rows - push, wall), rows).astype(np.float32)
    columns = np.broadcast_to(np.arange(shape[2], dtype=np.float32), shape[1:]).copy()
    pushed = np.stack(
        [
            cv2.remap(image, columns, at, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            for image, at in zip(pelvis.image, source, strict=True)
        ]
    ).clip(0)

    share = np.clip(np.minimum(rows + 0.5, wall + gap) - np.maximum(rows - 0.5, wall), 0, 1)
    share = ndimage.gaussian_filter(share, (0.25, 0.45 / pixel, 0.45 / pixel))
    swirls = 1 + 0.05 * _smooth_noise(shape, pelvis.spacing, 6, random)
    signal = (pelvis.tissue + brightness * (pelvis.fluid() - pelvis.tissue)) * pelvis.shading()
    image = np.where(
        pelvis.gland, pelvis.image, pelvis.filled(pushed, share, signal * swirls, random)
    )
    return pelvis.result(image, (share > 0.5) & ~pelvis.gland)


def catheter(scan, gland, random):
    """A Foley catheter: a dark tube with urine in it, and its balloon on the bladder's neck."""
    pelvis = Pelvis(scan, gland)
    back = pelvis.urethra()
    radius, balloon = random.uniform(2.3, 3.0), random.uniform(11, 14)
    off_axis = np.hypot(pelvis.back - back, pelvis.left)
    middle = pelvis.base + pelvis.spacing[0] / 2 + balloon
    from_balloon = np.hypot(off_axis, pelvis.up - middle)
    urine, rubber = pelvis.fluid() * pelvis.shading(), 0.12 * pelvis.tissue
    below_tip = pelvis.up < middle + balloon + 12
    ball = pelvis.share(balloon - from_balloon) * ~pelvis.gland
    tube = pelvis.share(radius - off_axis) * below_tip
    image = pelvis.image
    for share, signal in (
        (ball, 2 * rubber),
        (pelvis.share(balloon - 0.8 - from_balloon) * ~pelvis.gland, urine),
        (tube, rubber),
        (pelvis.share(0.4 * radius - off_axis) * below_tip, 0.8 * urine),
    ):
        image = pelvis.filled(image, share, signal, random)
    return pelvis.result(image, np.maximum(ball, tube) > 0.5)


def fiducials(scan, gland, random, count=None):
    """Three or four gold markers, each a void of signal. With a count of 80, they are seeds."""
    pelvis = Pelvis(scan, gland)
    count = count or random.integers(3, 5)
    inner = np.argwhere(ndimage.binary_erosion(pelvis.gland, np.ones((1, 5, 5))))
    void = np.zeros(pelvis.image.shape, np.float32)
    for place in (random.choice(inner, count, replace=False) - pelvis.centre) * pelvis.spacing:
        radius = random.uniform(1.6, 2.6) if count < 10 else random.uniform(1.0, 1.5)
        length = np.clip(1.2 - np.abs(pelvis.up - place[0] - random.normal(0, 1)) / 5, 0, 1)
        disc = pelvis.share(radius - np.hypot(pelvis.back - place[1], pelvis.left - place[2]))
        void = np.maximum(void, disc * length)
    return pelvis.result(
        pelvis.filled(pelvis.image, void, 0.05 * pelvis.tissue, random), void > 0.5
    )


def cavity(scan, gland, random):
    """What a transurethral resection leaves: a funnel of urine that opens into the bladder."""
    pelvis = Pelvis(scan, gland)
    back = pelvis.urethra()
    bottom = pelvis.apex + random.uniform(0.25, 0.4) * (pelvis.base - pelvis.apex)
    rise = np.clip((pelvis.up - bottom) / (pelvis.base - bottom), 0, 1)
    radius = random.uniform(0.3, 0.5) * pelvis.half_width * np.sqrt(rise)
    ragged = 1 + 0.15 * _smooth_noise(pelvis.image.shape, pelvis.spacing, 7, random)
    depth = radius * ragged - np.hypot(pelvis.back - back, pelvis.left / 1.15)
    within = (rise > 0) & (pelvis.up < pelvis.base + 8)
    scar = 0.6 * pelvis.share(depth + 1.5) * within * pelvis.gland
    image = pelvis.filled(pelvis.image, scar, 0.5 * pelvis.tissue * pelvis.shading(), random)
    share = pelvis.share(depth) * within
    image = pelvis.filled(image, share, pelvis.fluid() * pelvis.shading(), random)
    return pelvis.result(image, share > 0.5)


def motion(scan, gland, random, severity=1.0):
    """The patient moves between a turbo spin echo's shots, by about 1 mm at severity 1.

    Each shot fills every nth line of k-space from left to right, so the result has ghosts.
    """
    pelvis = Pelvis(scan, gland)
    slices, rows, columns = pelvis.image.shape
    shots = 12
    # Odd and even slices are acquired in two passes, each with its own movements.
    path = random.standard_normal((2, shots, 2)).cumsum(1)
    path -= path.mean(1, keepdims=True)
    path *= severity * np.array([1, 0.5]) / path.std()
    moves = path[np.arange(slices) % 2][:, np.arange(columns) % shots]
    down = fft.fftfreq(rows, pelvis.spacing[1])[:, None]
    along = fft.fftfreq(columns, pelvis.spacing[2])
    phase = (down * moves[:, None, :, 0] + along * moves[:, None, :, 1]).astype(np.float32)
    return pelvis.result(np.abs(fft.ifft2(fft.fft2(pelvis.image) * np.exp(-2j * np.pi * phase))))


def noise(scan, gland, random, severity=1.0):
    """Rician noise, whose deviation at severity 1 is a quarter of the gland's signal."""
    pelvis = Pelvis(scan, gland)
    parts = random.standard_normal((2, *pelvis.image.shape), np.float32)
    real, imaginary = 0.25 * severity * pelvis.tissue * parts
    return pelvis.result(np.hypot(pelvis.image + real, imaginary))


def blur(scan, gland, random, severity=1.0):
    """A smaller matrix, with its ringing, and thicker slices: 2.5 mm pixels at severity 1."""
    pelvis = Pelvis(scan, gland)
    down = fft.fftfreq(pelvis.image.shape[1], pelvis.spacing[1])[:, None]
    along = fft.rfftfreq(pelvis.image.shape[2], pelvis.spacing[2])
    window = np.exp(-((np.hypot(down, along) * 5 * severity) ** 6))
    image = np.abs(fft.irfft2(fft.rfft2(pelvis.image) * window, pelvis.image.shape[1:]))
    deviation = 1.5 * severity / pelvis.spacing[0]
    return pelvis.result(ndimage.gaussian_filter1d(image, deviation, 0, mode="nearest"))


def bias(scan, gland, random, severity=1.0):
    """Shading: at severity 1 the gain doubles over 40 mm in some direction, and is patchy."""
    pelvis = Pelvis(scan, gland)
    direction = random.standard_normal(3)
    up, back, left = direction / np.linalg.norm(direction)
    slope = np.tanh((up * pelvis.up + back * pelvis.back + left * pelvis.left) / 70) * 70 / 40
    patches = _smooth_noise(pelvis.image.shape, pelvis.spacing, 50, random)
    return pelvis.result(pelvis.image * 2 ** (severity * (slope + 0.35 * patches)))


def planning(scan, gland, random, spacing_mm=(1.5, 1.5, 1.5)):
    """A 3D T2 of the whole pelvis: 420 mm wide, 200 mm long, with the gland off its middle.

    The real scan lies in a made-up body of fat, muscle and bone, with air around it. Above and
    below the scan, its end slices fade into that body. The contrast is a 3D sequence's, flatter
    and noisier, and the detail across slices is no finer than the real scan's.
    """
    pelvis = Pelvis(scan, gland)
    shape = np.rint(np.array([200, 300, 420]) / spacing_mm).astype(int)
    shift = np.array([random.uniform(5, 45), random.uniform(-15, 10), random.uniform(-8, 8)])
    directions = pelvis.grid.directions
    grid = Grid.around(gland.centroid + directions @ shift, shape, spacing_mm, directions)
    up, back, left = np.ix_(
        *(
            ((np.arange(size) - (size - 1) / 2) * step + moved).astype(np.float32)
            for size, step, moved in zip(shape, spacing_mm, shift, strict=True)
        )
    )
    # A planning scan has no endorectal coil, so the shading is taken out.
    level = ndimage.gaussian_filter(pelvis.image.mean(0), 25 / pelvis.spacing[1:])
    middle = level[tuple(np.rint(pelvis.centre[1:]).astype(int))]
    flat = pelvis.image * (middle / level.clip(0.2 * middle)) ** 0.8
    near = (np.abs(pelvis.left) < 60) & (np.abs(pelvis.back) < 60)
    muscle, fat = np.percentile(flat[:, near[0]], [12, 92])

    wobble = _smooth_noise(shape, grid.spacing, 30, random)
    radius = (np.abs(left / 185) ** 2.6 + np.abs(back / 118) ** 2.6) ** (1 / 2.6) + 0.012 * wobble
    septa = np.abs(_smooth_noise(shape, grid.spacing * (0.3, 1, 1), 22, random))
    body = np.where((radius > 0.84) | (septa < 0.22), fat, muscle).astype(np.float32)
    head = np.sqrt((np.abs(left) - 88) ** 2 + (back + 8) ** 2 + (up - 22).clip(0) ** 2)
    head = head + 0.12 * (22 - up).clip(0, 70)
    body = np.where(head < 24, 0.75 * fat, np.where(head < 27, 0.3 * muscle, body))
    body *= 1 + 0.1 * _smooth_noise(shape, grid.spacing, 4, random)

    real = Volume(flat, pelvis.grid).resampled(grid, fill="edge").array
    weight = np.float32(1)
    for new, old, fade in zip(
        (up, back, left), (pelvis.up, pelvis.back, pelvis.left), (-15, 10, 10), strict=True
    ):
        inside = np.minimum(new - old.min(), old.max() - new)
        weight = weight * np.clip(inside / abs(fade) + (fade < 0), 0, 1)
    image = (body + weight * (real - body)) * np.clip((1 - radius) * 60, 0, 1)
    image = fat * (ndimage.gaussian_filter(image, 0.5).clip(0) / fat) ** 0.85
    parts = 0.035 * fat * random.standard_normal((2, *shape), np.float32)
    image = np.hypot(image + parts[0], parts[1]).astype(np.float32)
    return Simulated(Volume(image, grid), Volume(gland.resampled(grid).array >= 0.5, grid))


SPACERS = {
    f"{shade} spacer, {thickness} mm": partial(
        spacer, thickness_mm=thickness, brightness=brightness
    )
    for shade, brightness in (("bright", 1.0), ("grey", 0.3))
    for thickness in (6, 10, 15)
}
IMPLANTS = {
    "catheter": catheter,
    "fiducials": fiducials,
    "seeds": partial(fiducials, count=80),
    "cavity": cavity,
}
DEGRADATIONS = {"motion": motion, "noise": noise, "blur": blur, "bias": bias}
"""Each takes a `severity`: 0.5 is mild, 1 is a poor scan, and 2 is one that would be repeated."""
CONDITIONS = {**SPACERS, **IMPLANTS, **DEGRADATIONS, "planning": planning}


def simulate(condition, scan, gland, case="", **sizes):
    """One of `CONDITIONS`, the same on every run for one case's name."""
    random = np.random.default_rng(zlib.crc32(f"{condition} {case}".encode()))
    return CONDITIONS[condition](scan, gland, random, **sizes)


def _picture(name, simulated, width_mm):
    """An axial slice through the gland over a sagittal one, with the true outline."""
    views = []
    for axis, shape in ((0, (1, 240, 240)), (2, (170, 240, 1))):
        directions = simulated.scan.grid.axial().directions
        grid = Grid.around(simulated.gland.centroid, shape, width_mm / 240, directions)
        image = simulated.scan.resampled(grid).array.squeeze(axis)
        grey = (255 * image / np.percentile(image, 99.5)).clip(0, 255).astype(np.uint8)
        mask = (simulated.gland.resampled(grid).array.squeeze(axis) > 0.5).astype(np.uint8)
        view = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        for ring in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
            view[ring[::4, 0, 1], ring[::4, 0, 0]] = (0, 220, 255)
        views.append(view[::-1] if axis else view)
    return cv2.putText(np.concatenate(views), name, (4, 14), 0, 0.45, (80, 255, 80))


if __name__ == "__main__":
    (BUILD / "radiotherapy").mkdir(parents=True, exist_ok=True)
    for case in sys.argv[1:] or ("Case14", "Case30", "Case45"):
        scan = read_scan(DATA / "promise12" / f"{case}.nii.gz").volume
        gland = read_mask(DATA / "promise12" / f"{case}_segmentation.nii.gz", scan.grid)
        pictures = [
            _picture(name, simulate(name, scan, gland, case), 430 if name == "planning" else 120)
            for name in CONDITIONS
        ]
        rows = [np.concatenate(pictures[at : at + 5], 1) for at in range(0, len(pictures), 5)]
        cv2.imwrite(str(BUILD / "radiotherapy" / f"{case}.png"), np.concatenate(rows))
