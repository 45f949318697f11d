// The 3D views: what they hold, how they turn, and their controls.

// Degrees round the patient toward their left, and above the axial plane.
const VIEWS = { Oblique: [35, 20], Front: [0, 0], Left: [90, 0], Below: [0, -90] };
const WIDEST_SCENE = 700;

function vertexNormals(p, faces) {
  const normals = new Float32Array(p.length);
  for (let face = 0; face < faces.length; face += 3) {
    const a = 3 * faces[face], b = 3 * faces[face + 1], c = 3 * faces[face + 2];
    for (let i = 0; i < 3; i++) {
      const j = (i + 1) % 3, k = (i + 2) % 3;
      const part = (p[b + j] - p[a + j]) * (p[c + k] - p[a + k]) - (p[b + k] - p[a + k]) * (p[c + j] - p[a + j]);
      normals[a + i] += part;
      normals[b + i] += part;
      normals[c + i] += part;
    }
  }
  return normals;
}

class Scene {
  constructor(figure, { centre, radius, items, steps = [], start = 0, legend = true }) {
    Object.assign(this, { centre, radius, step: start, zoom: 1, canvas: figure.querySelector("canvas") });
    [this.azimuth, this.elevation] = VIEWS.Oblique;
    this.setItems(items);
    const controls = figure.querySelector(".controls");
    controls.append(...this.viewButtons());
    if (steps.length) controls.before(this.stepper(steps));
    if (legend) {
      controls.append(element("small", {}, "Drag to turn, Ctrl + wheel or pinch to zoom"));
      controls.after(element("div", { className: "legend" }, ...checkBoxes(this.items, () => this.draw(2))));
    }
    this.listen();
    this.draw(2);
    new ResizeObserver(() => this.size !== this.measured().join() && this.draw(2)).observe(this.canvas);
  }

  setItems(items) {
    this.items = items.map((item) => {
      const points = unpackedPoints(item.points).map((mm, at) => (mm - this.centre[at % 3]) / this.radius);
      const rgb = [1, 3, 5].map((at) => parseInt(item.colour.slice(at, at + 2), 16));
      const faces = item.faces === undefined ? null : unpacked(item.faces);
      const tints = item.tints && unpacked(item.tints);
      return { ...item, points, rgb, faces, tints, normals: faces && vertexNormals(points, faces) };
    });
  }

  viewButtons() {
    return Object.entries(VIEWS).map(([name, angles]) => button(name, "", () => {
      [this.azimuth, this.elevation, this.zoom] = [...angles, 1];
      this.draw(2);
    }));
  }

  stepper(steps) {
    const label = element("output", {}, steps[this.step]);
    return element("div", { className: "steps" }, slider("Step", 0, steps.length - 1, this.step, (step) => {
      this.step = step;
      label.value = steps[step];
      this.moved();
    }), label);
  }

  listen() {
    const canvas = this.canvas;
    gestures(canvas, () => ({ move: (_, dx, dy) => this.turn(-dx / 2, dy / 2, 1) }), (factor) => this.turn(0, 0, factor));
    canvas.onkeydown = (event) => {
      const moves = {
        ArrowLeft: [15, 0, 1], ArrowRight: [-15, 0, 1], ArrowUp: [0, -15, 1], ArrowDown: [0, 15, 1],
        "+": [0, 0, 1.2], "=": [0, 0, 1.2], "-": [0, 0, 1 / 1.2],
      };
      if (!(event.key in moves) || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.turn(...moves[event.key]);
    };
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.turn(0, 0, wheelZoom(event));
    }, { passive: false });
  }

  turn(azimuth, elevation, zoom) {
    this.azimuth += azimuth;
    this.elevation = clamp(this.elevation + elevation, -90, 90);
    this.zoom = clamp(this.zoom * zoom, 0.5, 5);
    this.moved();
  }

  // Coarse while it moves, and fine again once it rests.
  moved() {
    cancelAnimationFrame(this.frame);
    clearTimeout(this.rest);
    this.frame = requestAnimationFrame(() => {
      this.draw(1);
      this.rest = setTimeout(() => this.draw(2), 200);
    });
  }

  // LPS vectors to the screen's right, down and toward the viewer.
  projected(vectors, scale = 1, x = 0, y = 0) {
    const a = (this.azimuth * Math.PI) / 180, e = (this.elevation * Math.PI) / 180;
    const sinA = Math.sin(a), cosA = Math.cos(a), sinE = Math.sin(e), cosE = Math.cos(e);
    const out = new Float32Array(vectors.length);
    for (let i = 0; i < out.length; i += 3) {
      const near = sinA * vectors[i] - cosA * vectors[i + 1];
      out[i] = x + scale * (cosA * vectors[i] + sinA * vectors[i + 1]);
      out[i + 1] = y + scale * (sinE * near - cosE * vectors[i + 2]);
      out[i + 2] = scale * (cosE * near + sinE * vectors[i + 2]);
    }
    return out;
  }

  measured() {
    const width = this.canvas.clientWidth || 560, height = this.canvas.clientHeight || 440;
    return [width, height].map((size) => Math.round(size * Math.min(1, WIDEST_SCENE / Math.max(width, height))));
  }

  draw(detail) {
    if (!this.canvas.isConnected) return;
    const [width, height] = this.measured(), scale = 0.5 * Math.min(width, height) * this.zoom;
    this.size = [width, height].join();
    Object.assign(this.canvas, { width: detail * width, height: detail * height });
    const sheet = () => new Layer(detail * width, detail * height), layers = [sheet()], labels = [];
    for (const item of this.items) {
      if (!item.shown || (item.step ?? this.step) !== this.step) continue;
      const points = this.projected(item.points, detail * scale, (detail * width) / 2, (detail * height) / 2);
      if (item.faces) {
        if (item.opacity < 1) layers.push(sheet());
        const layer = layers.at(item.opacity < 1 ? -1 : 0);
        layer.triangles(points, this.projected(item.normals), item.faces, item.rgb, item.opacity, item.tints);
      } else {
        layers[0][item.joined ? "rods" : "balls"](points, (detail * item.width) / 2, item.rgb);
      }
      item.labels?.forEach((text, n) => {
        const [x, y] = item.faces ? middleOf(points) : points.subarray(3 * n);
        if (text) labels.push({ text, at: [x / detail + 3, y / detail - 2], colour: "#fff" });
      });
    }
    const context = this.canvas.getContext("2d"), { backgroundColor, color } = getComputedStyle(this.canvas);
    context.putImageData(blended(layers, backgroundColor.match(/\d+/g).map(Number)), 0, 0);
    context.scale(detail, detail);
    context.font = "600 12px system-ui, sans-serif";
    writeApart(context, labels, width);
    this.annotate(context, color, width, height, scale / this.radius);
  }

  // The patient's directions in one corner, and a scale bar in the other.
  annotate(context, ink, width, height, pixelsPerMm) {
    Object.assign(context, { font: "600 12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    const axes = this.projected([1, 0, 0, -1, 0, 0, 0, 1, 0, 0, -1, 0, 0, 0, 1, 0, 0, -1]);
    const [left, level] = [40, height - 40];
    context.strokeStyle = context.fillStyle = ink;
    [..."LRPASI"].forEach((letter, index) => {
      const [x, y, z] = axes.subarray(3 * index);
      if (z < -0.95) return;
      context.globalAlpha = z < -0.01 ? 0.45 : 1;
      context.stroke(new Path2D(`M${left + 6 * x} ${level + 6 * y}l${16 * x} ${16 * y}`));
      context.fillText(letter, left + 31 * x, level + 31 * y);
    });
    Object.assign(context, { globalAlpha: 0.8, font: "11px system-ui, sans-serif", textAlign: "right" });
    context.fillRect(width - 9 - 10 * pixelsPerMm, height - 10, 10 * pixelsPerMm, 2);
    context.fillText("10 mm", width - 9, height - 19);
  }
}

function middleOf(points) {
  const middle = [0, 0, 0];
  points.forEach((value, at) => (middle[at % 3] += (3 * value) / points.length));
  return middle;
}
