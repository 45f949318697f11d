// A depth-buffer renderer in plain JavaScript, so that the 3D view needs no WebGL.
// Points are in pixels: x to the right, y down, z toward the viewer.

class Layer {
  constructor(width, height) {
    this.width = width;
    this.height = height;
    this.depth = new Float32Array(width * height).fill(-Infinity);
    this.rgba = new Uint8ClampedArray(4 * width * height);
  }

  // One lit pixel of a surface whose normal is (x, y, z), from whichever side faces the viewer.
  shade(pixel, depth, colour, opacity, x, y, z) {
    const unit = 1 / (Math.sqrt(x * x + y * y + z * z) || 1);
    const facing = Math.abs(z * unit);
    const lit = Math.max(0, (0.75 * z - 0.4 * x - 0.53 * y) * unit);
    let gleam = Math.max(0, (0.936 * z - 0.214 * x - 0.28 * y) * unit);
    for (let i = 0; i < 5; i++) gleam *= gleam;
    const light = 0.38 + 0.2 * facing + 0.48 * lit;
    for (let i = 0; i < 3; i++) this.rgba[4 * pixel + i] = colour[i] * light + 45 * gleam;
    // Like glass, a clear surface is denser at its rim, which keeps its outline visible.
    this.rgba[4 * pixel + 3] = 255 * (opacity + 0.6 * (1 - opacity) * (1 - facing) ** 2);
    this.depth[pixel] = depth;
  }

  // `tints`, if given, has a colour for each vertex.
  triangles(p, n, faces, plain, opacity, tints) {
    const colour = [...plain];
    for (let face = 0; face < faces.length; face += 3) {
      const a = 3 * faces[face], b = 3 * faces[face + 1], c = 3 * faces[face + 2];
      const bx = p[b] - p[a], by = p[b + 1] - p[a + 1], cx = p[c] - p[a], cy = p[c + 1] - p[a + 1];
      const area = bx * cy - by * cx;
      if (!area) continue;
      const side = area < 0 ? 1 : -1;
      const left = Math.max(0, Math.ceil(Math.min(p[a], p[b], p[c])));
      const right = Math.min(this.width - 1, Math.max(p[a], p[b], p[c]));
      const top = Math.max(0, Math.ceil(Math.min(p[a + 1], p[b + 1], p[c + 1])));
      const bottom = Math.min(this.height - 1, Math.max(p[a + 1], p[b + 1], p[c + 1]));
      for (let y = top; y <= bottom; y++) {
        for (let x = left; x <= right; x++) {
          const dx = x - p[a], dy = y - p[a + 1];
          const v = (dx * cy - dy * cx) / area, w = (bx * dy - by * dx) / area, u = 1 - v - w;
          if (u < -1e-6 || v < -1e-6 || w < -1e-6) continue;
          const depth = u * p[a + 2] + v * p[b + 2] + w * p[c + 2], pixel = y * this.width + x;
          if (depth <= this.depth[pixel]) continue;
          for (let i = 0; tints && i < 3; i++) colour[i] = u * tints[a + i] + v * tints[b + i] + w * tints[c + i];
          this.shade(pixel, depth, colour, opacity,
            side * (u * n[a] + v * n[b] + w * n[c]),
            side * (u * n[a + 1] + v * n[b + 1] + w * n[c + 1]),
            side * (u * n[a + 2] + v * n[b + 2] + w * n[c + 2]));
        }
      }
    }
  }

  ball(cx, cy, cz, radius, colour) {
    const right = Math.min(this.width - 1, cx + radius), bottom = Math.min(this.height - 1, cy + radius);
    for (let y = Math.max(0, Math.ceil(cy - radius)); y <= bottom; y++) {
      for (let x = Math.max(0, Math.ceil(cx - radius)); x <= right; x++) {
        const z = Math.sqrt(radius * radius - (x - cx) ** 2 - (y - cy) ** 2), pixel = y * this.width + x;
        if (cz + z > this.depth[pixel]) this.shade(pixel, cz + z, colour, 1, x - cx, y - cy, z);
      }
    }
  }

  balls(p, radius, colour) {
    for (let a = 0; a < p.length; a += 3) this.ball(p[a], p[a + 1], p[a + 2], radius, colour);
  }

  // A line between each pair of points, as a string of balls.
  rods(p, radius, colour) {
    for (let a = 0; a < p.length; a += 6) {
      const dx = p[a + 3] - p[a], dy = p[a + 4] - p[a + 1], dz = p[a + 5] - p[a + 2];
      const count = Math.ceil(2 * Math.hypot(dx, dy)) || 1;
      for (let i = 0; i <= count; i++) {
        const t = i / count;
        this.ball(p[a] + t * dx, p[a + 1] + t * dy, p[a + 2] + t * dz, radius, colour);
      }
    }
  }
}

// The layers over a background, each pixel blended from its farthest layer to its nearest.
function blended(layers, [red, green, blue]) {
  const image = new ImageData(layers[0].width, layers[0].height);
  const out = image.data, order = [];
  new Uint32Array(out.buffer).fill(0xff000000 | (blue << 16) | (green << 8) | red);
  for (let pixel = 0; pixel < layers[0].depth.length; pixel++) {
    let count = 0;
    for (let i = 0; i < layers.length; i++) {
      const depth = layers[i].depth[pixel];
      if (depth === -Infinity) continue;
      let place = count++;
      for (; place && order[place - 1].depth[pixel] > depth; place--) order[place] = order[place - 1];
      order[place] = layers[i];
    }
    for (let i = 0; i < count; i++) {
      const rgba = order[i].rgba, alpha = rgba[4 * pixel + 3] / 255;
      for (let at = 4 * pixel; at < 4 * pixel + 3; at++) out[at] += alpha * (rgba[at] - out[at]);
    }
  }
  return image;
}
