// Cutting images, masks and meshes with a plane.
//
// The planes are those of one grid, the frame. A "place" is millimetres along its three array axes
// (slice, row, column) from its first voxel; a "point" is the patient's LPS millimetres.

class Grid {
  constructor({ shape, origin, steps }) {
    Object.assign(this, { shape, origin, steps });
    this.spacing = [0, 1, 2].map((axis) => Math.hypot(...steps.map((row) => row[axis])));
    const at = (row, column) => steps[row % 3][column % 3];
    const cofactor = (r, c) => at(r + 1, c + 1) * at(r + 2, c + 2) - at(r + 1, c + 2) * at(r + 2, c + 1);
    const determinant = steps[0].reduce((sum, each, column) => sum + each * cofactor(0, column), 0);
    this.inverse = [0, 1, 2].map((r) => [0, 1, 2].map((c) => cofactor(c, r) / determinant));
  }

  toPoint([k, j, i]) {
    return this.steps.map((row, axis) => this.origin[axis] + row[0] * k + row[1] * j + row[2] * i);
  }

  toIndex(point) {
    const [x, y, z] = this.origin.map((each, axis) => point[axis] - each);
    return this.inverse.map((row) => row[0] * x + row[1] * y + row[2] * z);
  }

  placeOf(point) {
    return this.toIndex(point).map((index, axis) => index * this.spacing[axis]);
  }

  pointAt(place) {
    return this.toPoint(place.map((mm, axis) => mm / this.spacing[axis]));
  }

  // The places of points that lie one after another in a flat array.
  placesOf(points) {
    const places = new Float32Array(points.length), [x, y, z] = this.origin;
    this.inverse.forEach(([a, b, c], axis) => {
      for (let at = 0; at < points.length; at += 3) {
        places[at + axis] = this.spacing[axis] * (a * (points[at] - x) + b * (points[at + 1] - y) + c * (points[at + 2] - z));
      }
    });
    return places;
  }
}

// In a plane, x runs across the picture and y down it, so that superior is up.
class Plane {
  constructor(name, through, down, across, sides) {
    Object.assign(this, { name, through, down, across, sides, sign: down === 0 ? -1 : 1 });
  }

  flat(place) {
    return [place[this.across], this.sign * place[this.down]];
  }

  place([x, y], level) {
    const place = [];
    [place[this.across], place[this.down], place[this.through]] = [x, this.sign * y, level];
    return place;
  }
}

const PLANES = [
  new Plane("axial", 0, 1, 2, "APRL"),
  new Plane("sagittal", 2, 0, 1, "SIAP"),
  new Plane("coronal", 1, 0, 2, "SIRL"),
];

// A scan of 8- or 16-bit values, on any grid.
class Backdrop {
  constructor({ name, grid, window }, values) {
    Object.assign(this, { name, values, window, grid: new Grid(grid), cuts: new Map() });
    this.adjust(0, 0);
  }

  // From a picture that holds the slices side by side, each in a tile of [width, height].
  static ofMosaic(about, image) {
    const [count, rows, columns] = about.grid.shape, [width, height] = about.tile;
    const canvas = element("canvas", { width: image.naturalWidth, height: image.naturalHeight });
    const context = canvas.getContext("2d", { willReadFrequently: true });
    context.drawImage(image, 0, 0);
    const values = new Uint8Array(count * rows * columns), across = canvas.width / width;
    for (let k = 0, at = 0; k < count; k++) {
      const { data } = context.getImageData((k % across) * width, Math.floor(k / across) * height, columns, rows);
      for (let pixel = 0; pixel < data.length; pixel += 4) values[at++] = data[pixel];
    }
    return new Backdrop(about, values);
  }

  // Both are 0 for the automatic window, and doublings from it otherwise.
  adjust(brightness, contrast) {
    Object.assign(this, { brightness: clamp(brightness, -3, 3), contrast: clamp(contrast, -3, 3) });
    const { black, white, lift } = this.window;
    const middle = 0.5 * 2 ** -this.brightness, width = 2 ** (-this.brightness - this.contrast);
    this.greys = new Uint8ClampedArray(256 ** this.values.BYTES_PER_ELEMENT).map((_, value) => {
      const level = (value - black) / (white - black);
      const bent = level < 0 || level > 1 ? level : (lift * level) / (1 + (lift - 1) * level);
      return 255 * (0.5 + (bent - middle) / width);
    });
  }

  draw(context, frame, plane, level) {
    let cut = this.cuts.get(plane);
    if (cut?.level !== level) this.cuts.set(plane, (cut = this.cut(frame, plane, level)));
    const { canvas, left, top, pixel, values } = cut;
    if (cut.greys !== this.greys) {
      const greys = (cut.greys = this.greys), image = new ImageData(canvas.width, canvas.height);
      const pixels = new Uint32Array(image.data.buffer);
      for (let at = 0; at < values.length; at++) pixels[at] = 0xff000000 | (values[at] < 0 ? 0 : 0x10101 * greys[values[at]]);
      canvas.getContext("2d").putImageData(image, 0, 0);
    }
    context.drawImage(canvas, left - pixel[0] / 2, top - pixel[1] / 2, canvas.width * pixel[0], canvas.height * pixel[1]);
  }

  // Trilinear samples, -1 beyond the edge. In a plane of its own grid they fall on its voxels.
  cut(frame, plane, level) {
    const { grid, values: voxels } = this, [count, rows, columns] = grid.shape;
    const corners = [0, 1, 2, 3, 4, 5, 6, 7].map((bits) =>
      plane.flat(frame.placeOf(grid.toPoint(grid.shape.map((size, axis) => ((bits >> axis) & 1) * (size - 1))))));
    const indexAt = (x, y) => grid.toIndex(frame.pointAt(plane.place([x, y], level)));
    const perMm = [indexAt(1, 0), indexAt(0, 1)].map((to) => indexAt(0, 0).map((each, axis) => to[axis] - each));
    // Thick slices are interpolated here, since PDF viewers would show them as blocks.
    const voxel = perMm.map((each) => 1 / Math.max(...each.map(Math.abs))), pixel = voxel.map((mm) => mm / Math.ceil(mm / 1.2));
    const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
      const along = corners.map((corner) => corner[axis]), rim = (voxel[axis] - pixel[axis]) / 2;
      return [Math.min(...along) - rim, Math.max(...along) + rim];
    });
    const width = Math.round((right - left) / pixel[0]) + 1, height = Math.round((bottom - top) / pixel[1]) + 1;
    const [[xk, xj, xi], [yk, yj, yi]] = perMm.map((each, axis) => each.map((step) => step * pixel[axis]));
    const values = new Int32Array(width * height).fill(-1), [k0, j0, i0] = indexAt(left, top);
    for (let y = 0; y < height; y++) {
      for (let x = 0; x < width; x++) {
        let k = k0 + x * xk + y * yk, j = j0 + x * xj + y * yj, i = i0 + x * xi + y * yi;
        if (k < -0.5 || j < -0.5 || i < -0.5 || k > count - 0.5 || j > rows - 0.5 || i > columns - 0.5) continue;
        k = clamp(k, 0, count - 1), j = clamp(j, 0, rows - 1), i = clamp(i, 0, columns - 1);
        const a = ((k | 0) * rows + (j | 0)) * columns + (i | 0), u = i - (i | 0), v = j - (j | 0), w = k - (k | 0);
        const di = u ? 1 : 0, b = a + (v ? columns : 0), dk = w ? rows * columns : 0;
        const near = (1 - v) * ((1 - u) * voxels[a] + u * voxels[a + di]) + v * ((1 - u) * voxels[b] + u * voxels[b + di]);
        const far = (1 - v) * ((1 - u) * voxels[a + dk] + u * voxels[a + dk + di]) + v * ((1 - u) * voxels[b + dk] + u * voxels[b + dk + di]);
        values[y * width + x] = near + w * (far - near) + 0.5;
      }
    }
    return { level, left, top, pixel, values, canvas: element("canvas", { width, height }) };
  }
}

// A box of the frame's voxels, from runs that are outside and inside in turn.
class Mask {
  constructor({ start, shape, runs }, frame) {
    Object.assign(this, { start, shape, frame, voxels: new Uint8Array(shape[0] * shape[1] * shape[2]) });
    runs.reduce((at, length, run) => (this.voxels.fill(run % 2, at, at + length), at + length), 0);
  }

  // Closed loops of [x, y] that enclose exactly the centres of the mask's voxels.
  loops(plane, level) {
    const { start, shape, voxels, frame: { spacing } } = this, { through, down, across } = plane;
    const slice = Math.round(level / spacing[through]) - start[through];
    if (slice < 0 || slice >= shape[through]) return [];
    const strides = [shape[1] * shape[2], shape[2], 1], width = shape[across] + 2, height = shape[down] + 2;
    const region = new Uint8Array(width * height);
    for (let y = 0; y < height - 2; y++) {
      for (let x = 0, at = slice * strides[through] + y * strides[down]; x < width - 2; x++, at += strides[across]) {
        region[(y + 1) * width + x + 1] = voxels[at];
      }
    }
    const scale = [spacing[across], plane.sign * spacing[down]], corner = [start[across] - 1, start[down] - 1];
    return ringsOfGates(region, width).map((gates) =>
      relaxed(gates.map(({ at, axis }) => ({ axis, at: at.map((each, i) => (each + corner[i]) * scale[i]) })), scale));
  }
}

// Marching squares. A gate is the link from a pixel inside to its neighbour outside, along `axis`.
function ringsOfGates(region, width) {
  const steps = [1, width, -1, -width], seen = new Uint8Array(region.length), rings = [];
  for (let first = 0; first < region.length; first++) {
    if (!region[first] || region[first + 1] || seen[first]) continue;
    const ring = [];
    let pixel = first, out = 0;
    do {
      if (out === 0) seen[pixel] = 1;
      ring.push({ axis: out % 2, at: [(pixel % width) + [0.5, 0, -0.5, 0][out], Math.floor(pixel / width) + [0, 0.5, 0, -0.5][out]] });
      const ahead = pixel + steps[(out + 1) % 4];
      if (!region[ahead]) out = (out + 1) % 4;
      else if (region[ahead + steps[out]]) [pixel, out] = [ahead + steps[out], (out + 3) % 4];
      else pixel = ahead;
    } while (pixel !== first || out !== 0);
    rings.push(ring);
  }
  return rings;
}

// Each vertex slides along its gate toward the line between its neighbours, which takes out the
// stair steps and leaves every pixel's centre on its own side.
function relaxed(gates, scale) {
  const ring = gates.map(({ at }) => [...at]), count = ring.length;
  for (let round = 0; round < Math.min(10, count / 12); round++) {
    gates.forEach(({ at, axis }, n) => {
      const before = ring[(n + count - 1) % count], after = ring[(n + 1) % count], here = ring[n];
      const near = Math.abs(here[1 - axis] - before[1 - axis]) + 1e-3, far = Math.abs(here[1 - axis] - after[1 - axis]) + 1e-3;
      const reach = 0.45 * Math.abs(scale[axis]), straight = (far * before[axis] + near * after[axis]) / (near + far);
      here[axis] = clamp(straight, at[axis] - reach, at[axis] + reach);
    });
  }
  return ring;
}

class Mesh {
  constructor({ points, faces }, frame) {
    this.places = frame.placesOf(unpackedPoints(points));
    this.faces = unpacked(faces);
  }

  // Chains of [x, y] where the plane cuts it.
  loops(plane, level) {
    const { places, faces } = this, links = new Map(), loops = [];
    const height = (vertex) => places[3 * vertex + plane.through] - level;
    const edge = (a, b) => Math.min(a, b) * 65536 + Math.max(a, b);
    for (let face = 0; face < faces.length; face += 3) {
      let rising, falling;
      for (let corner = 0; corner < 3; corner++) {
        const a = faces[face + corner], b = faces[face + ((corner + 1) % 3)];
        if (height(a) < 0 && height(b) >= 0) rising = edge(a, b);
        if (height(a) >= 0 && height(b) < 0) falling = edge(a, b);
      }
      if (rising !== undefined) links.set(rising, falling);
    }
    const crossing = (key) => {
      const a = Math.floor(key / 65536), b = key % 65536, share = height(a) / (height(a) - height(b));
      return plane.flat([0, 1, 2].map((axis) => (1 - share) * places[3 * a + axis] + share * places[3 * b + axis]));
    };
    for (let key of links.keys()) {
      const loop = [crossing(key)];
      for (let next; (next = links.get(key)) !== undefined; key = next) {
        links.delete(key);
        loop.push(crossing(next));
      }
      loops.push(Object.assign(loop, { open: true }));
    }
    return loops;
  }
}
