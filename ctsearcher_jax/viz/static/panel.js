// One scanpath on the scan: the slice, its heatmap, the marks, and the words around them.

/** Gives a canvas one pixel for each of the screen's. */
function fitted(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.max(Math.round(side * devicePixelRatio), 1),
  );
  resize(canvas, width, height);
  return canvas.getContext("2d");
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

async function heatCanvas(heat, number, colours) {
  const palette = new Uint32Array(Uint8Array.from(colours).buffer);
  const pixels = Uint32Array.from(await heat.levels(number), (level) => palette[level]);
  const canvas = new OffscreenCanvas(heat.columns, heat.rows);
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), heat.columns), 0, 0);
  return canvas;
}

class Panel {
  #picture = "";
  #marks = "";
  #box;
  pointer = null; // In CSS pixels from the stage's corner.

  constructor(scene, renderer, gazes, gaze, colour) {
    Object.assign(this, { scene, renderer, gazes, colour });
    this.element = document.querySelector("#panel").content.firstElementChild.cloneNode(true);
    this.element.style.setProperty("--colour", colour);
    [this.stage, this.choice] = [this.part(".stage"), this.part("select")];
    for (const each of gazes) this.choice.add(new Option(each.label));
    this.choice.selectedIndex = gazes.indexOf(gaze);
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  get gaze() {
    return this.gazes[this.choice.selectedIndex];
  }

  /** The slice scrolled to, or else the one that the gaze is on. */
  slice(state) {
    return state.slice ?? this.gaze.slices[this.gaze.at(state.time)] ?? this.renderer.slices.count >> 1;
  }

  async draw(state) {
    const { scene, gaze, colour } = this;
    const [slice, current] = [this.slice(state), gaze.at(state.time)];
    const context = fitted(this.part(".picture"));
    const { width, height } = context.canvas;
    const heatOf = state.heatmap && gaze.group.label;
    const picture = JSON.stringify([slice, state.window, state.zoom, state.pan, heatOf, width, height]);
    if (picture !== this.#picture) {
      const heat = state.heatmap && (await heatCanvas(gaze.group.heat, slice, scene.heatColours));
      const isFaded = heat && this.renderer.slices.channels === 3;
      context.filter = isFaded ? `saturate(${scene.saturationUnderHeat})` : "none";
      const box = await this.renderer.draw(context, slice, state);
      context.filter = "none";
      if (heat) context.drawImage(heat, box.x, box.y, box.width, box.height);
      [this.#picture, this.#box] = [picture, box];
    }
    const marks = String([picture, this.gazes.indexOf(gaze), current, state.marks]);
    if (marks !== this.#marks) {
      const overlay = fitted(this.part(".marks"));
      overlay.clearRect(0, 0, width, height);
      if (state.marks) gaze.draw(overlay, this.#box, { ...scene, slice, current, colour });
      this.#marks = marks;
    }
    await this.#write(state, gaze, slice, current);
  }

  async #write(state, gaze, slice, current) {
    const [low, high] = state.window;
    const short = (value) => String(high - low > 20 ? Math.round(value) : Number(value.toPrecision(3)));
    const details = [`Fixation ${current + 1} of ${gaze.length}`];
    details.push(state.time > gaze.end ? "ended" : `${gaze.duration(current).toFixed(2)} s`);
    if (gaze.slices[current] !== slice) details.push(`on slice ${gaze.slices[current]}`);
    setText(this.part(".fixation"), gaze.length ? details.join(" · ") : "No fixations");
    setText(this.part(".sentence"), gaze.sentence(current));
    setText(this.part(".slice"), `Slice ${slice} (0–${this.renderer.slices.count - 1})`);
    setText(this.part(".window"), `W ${short(high - low)} L ${short((low + high) / 2)}`);
    const value = await this.#valueAtPointer(slice);
    setText(this.part(".value"), value === null ? "" : `${short(value)} ${this.scene.unit}`.trim());
  }

  async #valueAtPointer(slice) {
    const { slices } = this.renderer;
    if (!this.pointer || this.scene.isImage) return null;
    const box = this.#box;
    const column = Math.floor(((this.pointer[0] * devicePixelRatio - box.x) / box.width) * slices.columns);
    const row = Math.floor(((this.pointer[1] * devicePixelRatio - box.y) / box.height) * slices.rows);
    if (column < 0 || column >= slices.columns || row < 0 || row >= slices.rows) return null;
    return slices.offset + slices.step * (await slices.levels(slice))[row * slices.columns + column];
  }
}
