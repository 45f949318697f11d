// What is drawn over the slices. `viewer.py` describes each kind.
//
// A layer draws itself on a `sheet`: a canvas' context in CSS pixels, the plane and its level,
// `half` a slice's thickness, `scale` in pixels to the millimetre, `pixel([x, y])`,
// `label(text, pixel, colour, pinned)`, and whether it is `small`, as a tile among many is.

function traced(sheet, loops) {
  const path = new Path2D();
  for (const loop of loops) {
    loop.forEach((at, n) => path[n ? "lineTo" : "moveTo"](...sheet.pixel(at)));
    if (!loop.open) path.closePath();
  }
  return path;
}

function circle([x, y], radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

class Outline {
  constructor(about, frame) {
    Object.assign(this, about, { cuts: new Map() });
    this.solid = about.mask ? new Mask(about.mask, frame) : new Mesh(about.mesh, frame);
  }

  loops(plane, level) {
    if (this.cuts.get(plane)?.level !== level) this.cuts.set(plane, { level, loops: this.solid.loops(plane, level) });
    return this.cuts.get(plane).loops;
  }

  draw(sheet) {
    const { context } = sheet, loops = this.loops(sheet.plane, sheet.level);
    if (!loops.length) return;
    context.lineWidth *= this.weight ?? 1;
    context.setLineDash(this.dashed ? [5, 4] : []);
    context.stroke(traced(sheet, loops));
    if (this.labelled) sheet.label(this.name, sheet.pixel(loops.flat().reduce((a, b) => (b[0] - b[1] > a[0] - a[1] ? b : a))), this.colour);
  }
}

class Marks {
  constructor(about, frame) {
    Object.assign(this, about, { places: about.points.map((point) => frame.placeOf(point)) });
  }

  draw(sheet) {
    const { context, plane, level, half } = sheet;
    this.places.forEach((place, n) => {
      const off = Math.abs(place[plane.through] - level), [x, y] = sheet.pixel(plane.flat(place));
      const radius = this.radii?.[n] ?? 0;
      if (off < radius) {
        context.setLineDash([3, 3]);
        context.stroke(circle([x, y], sheet.scale * Math.sqrt(radius ** 2 - off ** 2)));
        context.setLineDash([]);
      }
      if (off > Math.max(half, this.dots ? 0.75 : 1.5)) return;
      if (this.dots) {
        context.strokeStyle = "#000";
        for (const paint of ["stroke", "fill"]) context[paint](circle([x, y], this.size ?? 2));
        context.strokeStyle = this.colour;
      } else {
        context.stroke(new Path2D(`M${x - 7} ${y}h5m4 0h5M${x} ${y - 7}v5m0 4v5`));
      }
      if (this.labels?.[n]) sheet.label(this.labels[n], [x + 2, y - 2], this.colour);
    });
  }
}

class Holes extends Marks {
  draw(sheet) {
    const { context, plane, level } = sheet, along = this.direction;
    if (plane.through !== 0) return;
    this.places.forEach((place, n) => {
      const depth = (level - place[0]) / along[0];
      const at = sheet.pixel(plane.flat(place.map((mm, axis) => mm + depth * along[axis])));
      if (this.rings) context.stroke(circle(at, Math.min(4.5, 1.2 * sheet.scale)));
      else context.fill(circle(at, sheet.small ? 0.6 : 1.2));
      if (this.labels[n] && !sheet.small) sheet.label(this.labels[n], at, this.colour, true);
    });
  }
}

class Segments {
  constructor(about, frame) {
    Object.assign(this, about, { ends: about.segments.map((pair) => pair.map((point) => frame.placeOf(point))) });
  }

  // One that is short, or lies nearly in the plane, is drawn whole. Another is a dot where it crosses.
  draw(sheet) {
    const { context, plane, level } = sheet, half = Math.max(sheet.half, 1.5);
    for (const [a, b] of this.ends) {
      const from = a[plane.through] - level, to = b[plane.through] - level, length = distance(a, b);
      if (Math.min(from, to) > half || Math.max(from, to) < -half) continue;
      if (length < 15 || Math.abs(from - to) < 0.2 * length) {
        context.stroke(traced(sheet, [[plane.flat(a), plane.flat(b)]]));
      } else {
        const share = clamp(from / (from - to), 0, 1);
        context.fill(circle(sheet.pixel(plane.flat(a.map((mm, axis) => mm + share * (b[axis] - mm)))), 2));
      }
    }
  }
}

function layerOf(about, frame) {
  const kinds = { outline: Outline, marks: Marks, holes: Holes, segments: Segments };
  const layer = new kinds[about.kind](about, frame);
  if (about.kind === "holes") layer.direction = about.direction ? frame.placeOf(frame.origin.map((mm, axis) => mm + about.direction[axis])) : [1, 0, 0];
  return layer;
}
