// Colours, and the drawing of pictures and points on canvases. Orange is -1 and blue is +1.
"use strict";

const AREA = DATA.pixels ** 2;
const MIDDLE = 127; // the byte for 0
const NEGATIVE = [240, 146, 48];
const NEUTRAL = [240, 242, 246];
const POSITIVE = [52, 120, 226];

function mix(value) {
  const share = Math.min(Math.abs(value), 1);
  const end = value < 0 ? NEGATIVE : POSITIVE;
  return NEUTRAL.map((channel, i) => Math.round(channel + (end[i] - channel) * share));
}

const tint = (value) => `rgb(${mix(value)})`;

function palette(shade) {
  const bytes = Array.from({ length: 256 }, (_, i) => [...mix(shade(i / MIDDLE - 1)), 255]);
  return new Uint32Array(new Uint8Array(bytes.flat()).buffer);
}

// The plane is paler than a neuron, so that the points stand out against it.
const PALETTES = {
  neuron: palette((value) => value),
  plane: palette((value) => 0.62 * value),
  sharp: palette((value) => 0.62 * Math.sign(value)),
};

function decodePictures(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return Array.from({ length: bytes.length / AREA }, (_, i) => bytes.subarray(i * AREA, (i + 1) * AREA));
}

const pictureCanvas = (attributes = {}) =>
  html("canvas", { width: DATA.pixels, height: DATA.pixels, ...attributes });

function paintPicture(canvas, levels, colours = PALETTES.neuron) {
  const image = new ImageData(canvas.width, canvas.height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < pixels.length; i++) pixels[i] = colours[levels[i]];
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// Interpolates before the colours are chosen, which keeps a sharp boundary smooth.
function enlarged(levels, size) {
  const last = DATA.pixels - 1;
  const place = (i) => Math.min(Math.max(((i + 0.5) * DATA.pixels) / size - 0.5, 0), last - 1e-6);
  const places = Float64Array.from({ length: size }, (_, i) => place(i));
  const large = new Uint8Array(size * size);
  for (let row = 0; row < size; row++) {
    const down = places[row] % 1;
    const start = Math.floor(places[row]) * DATA.pixels;
    for (let column = 0; column < size; column++) {
      const left = Math.floor(places[column]);
      const right = places[column] - left;
      const top = start + left;
      const bottom = top + DATA.pixels;
      const upper = levels[top] + (levels[top + 1] - levels[top]) * right;
      const lower = levels[bottom] + (levels[bottom + 1] - levels[bottom]) * right;
      large[row * size + column] = upper + (lower - upper) * down + 0.5;
    }
  }
  return large;
}

function paintPoints(canvas, points, radius, outline) {
  const context = canvas.getContext("2d");
  const scale = canvas.width / (2 * DATA.extent);
  context.strokeStyle = outline;
  context.lineWidth = radius / 3.2;
  for (const [x, y, label] of points) {
    context.beginPath();
    context.arc((DATA.extent + x) * scale, (DATA.extent - y) * scale, radius, 0, 2 * Math.PI);
    context.fillStyle = tint(label);
    context.fill();
    if (outline) context.stroke();
  }
  return canvas;
}

// The large picture, under the points. The points change rarely, so they have a layer of their own.
class Plane {
  constructor(canvas) {
    this.canvas = canvas;
    this.picture = html("canvas", { width: 4 * DATA.pixels, height: 4 * DATA.pixels });
    this.dots = html("canvas");
  }

  setPoints([train, test], showsTest) {
    const size = Math.round(this.canvas.clientWidth * devicePixelRatio) || 1;
    for (const each of [this.canvas, this.dots]) each.width = each.height = size;
    paintPoints(this.dots, train, size / 95, "#fff");
    if (showsTest) paintPoints(this.dots, test, size / 95, "#1b2230");
  }

  paint(levels, isSharp) {
    const large = enlarged(levels, this.picture.width);
    paintPicture(this.picture, large, isSharp ? PALETTES.sharp : PALETTES.plane);
    const context = this.canvas.getContext("2d");
    context.drawImage(this.picture, 0, 0, this.canvas.width, this.canvas.height);
    context.drawImage(this.dots, 0, 0);
  }
}
