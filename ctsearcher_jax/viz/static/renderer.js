// One NiiVue draws for every panel, and holds only the slice on show. Given a whole CT, it would keep several
// colour copies of it on the graphics card for each panel, and compute them again at each change of window.

const NIFTI_INT16 = 4;
const NIFTI_RGB24 = 128;
const PLAIN_SLICE_SHADER = `#version 300 es
precision highp float;
uniform highp sampler3D volume;
in vec3 texPos;
out vec4 color;
void main() { color = vec4(texture(volume, texPos).rgb, 1.0); }`;

async function loadNiivue(base64) {
  const script = document.createElement("script");
  script.src = URL.createObjectURL(new Blob([await inflate(base64, "gzip")], { type: "text/javascript" }));
  await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror })));
  return window.niivue;
}

/** Setting a canvas's size clears it, even to the same size. */
function resize(canvas, width, height) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

function interleaved(levels, toByte) {
  const size = levels.length / 3;
  const bytes = new Uint8ClampedArray(levels.length);
  for (let i = 0; i < levels.length; i++) bytes[i] = toByte(levels[(i % 3) * size + Math.floor(i / 3)]);
  return new Uint8Array(bytes.buffer);
}

class Renderer {
  #loaded = {};
  #drawn = "";
  #copy = document.createElement("canvas"); // Of the last drawing, for the other panels on the same slice.

  static async create({ Niivue, NVImage, SLICE_TYPE }, canvas, slices, [width, height]) {
    const nv = new Niivue({
      sliceType: SLICE_TYPE.AXIAL,
      isRadiologicalConvention: true,
      isOrientationTextVisible: false,
      crosshairWidth: 0,
      interactive: false,
      isResizeCanvas: false,
      loadingText: "",
      logLevel: "error",
    });
    await nv.attachToCanvas(canvas, false);
    // NiiVue's layers, and its gradients for 3D rendering, go unused. Without a graphics card they triple a slice's cost.
    nv.setCustomSliceShader(PLAIN_SLICE_SHADER);
    nv.blurShader = nv.sobelFirstOrderShader = nv.passThroughShader;
    const { columns, rows, channels } = slices;
    const [dx, dy] = [width / columns, height / rows];
    // Columns run to the patient's left and rows to the back, around the origin.
    const affine = [-dx, 0, 0, (width - dx) / 2, 0, -dy, 0, (height - dy) / 2, 0, 0, dx, 0, 0, 0, 0, 1];
    const header = NVImage.createNiftiHeader([columns, rows, 1], [dx, dy, dx], affine, NIFTI_INT16);
    if (channels === 3) Object.assign(header, { datatypeCode: NIFTI_RGB24, numBitsPerVoxel: 24 });
    const image = Object.assign(new NVImage(), { hdr: header });
    const blank = new ArrayBuffer((columns * rows * header.numBitsPerVoxel) / 8);
    image.init(blank, "slice", "gray", 1, null, 0, 1, ...Array(12), blank);
    nv.addVolume(image);
    return Object.assign(new Renderer(), { nv, image, slices, extent: [width, height] });
  }

  /** Draws a slice on a 2D canvas, and returns the rectangle that it covers there. `pan` is in canvas heights. */
  async draw(context, number, { window, zoom, pan }) {
    const { nv, extent } = this;
    const { width, height } = context.canvas;
    const pixelsPerMm = Math.min(width / extent[0], height / extent[1]);
    const wanted = String([number, window, zoom, pan, width, height]);
    if (wanted !== this.#drawn) {
      const levels = await this.slices.levels(number);
      for (const canvas of [nv.canvas, this.#copy]) resize(canvas, width, height);
      nv.scene.pan2Dxyzmm = [...pan.map((share) => (-share * height) / pixelsPerMm), 0, zoom];
      this.#show(levels, window);
      this.#copy.getContext("2d").drawImage(nv.canvas, 0, 0);
      this.#drawn = wanted;
    }
    context.drawImage(this.#copy, 0, 0);
    const [w, h] = extent.map((side) => side * pixelsPerMm * zoom);
    return { x: (width - w) / 2 + pan[0] * height, y: (height - h) / 2 + pan[1] * height, width: w, height: h };
  }

  #show(levels, window) {
    const { nv, image, slices } = this;
    if (levels === this.#loaded.levels && window === this.#loaded.window) return nv.drawScene();
    const [black, white] = window.map((value) => (value - slices.offset) / slices.step);
    // NiiVue does not window colours.
    const img =
      slices.channels === 3 ? interleaved(levels, (level) => (255 * (level - black)) / (white - black)) : levels;
    Object.assign(image, { img, cal_min: black, cal_max: white });
    nv.updateGLVolume();
    this.#loaded = { levels, window };
  }
}
