// Slice against time for the scanpaths on show. An image has one slice, so each gets a lane of fixations instead.

const MARGIN = { left: 52, right: 14, top: 8, bottom: 20 };
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const TICK_SLICES = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000];

function clockText(seconds, decimals) {
  const rounded = Number(seconds.toFixed(decimals));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0")}`;
}

/** Round values from 0 to `end`, at least `gap` pixels apart on an axis of `length`. */
function ticks(end, length, gap, steps) {
  const step = steps.find((each) => (each / end) * length >= gap) ?? steps.at(-1);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
}

class Timeline {
  #drawn = "";
  #end = 1;

  constructor(element, numSlices) {
    Object.assign(this, { element, numSlices });
    [this.canvas, this.playhead] = element.children;
  }

  get #width() {
    return this.element.clientWidth - MARGIN.left - MARGIN.right;
  }

  timeAt(clientX) {
    return ((clientX - this.element.getBoundingClientRect().left - MARGIN.left) / this.#width) * this.#end;
  }

  draw(panels, { time, slice }, end) {
    const context = fitted(this.canvas);
    const choices = panels.map((panel) => panel.choice.selectedIndex);
    const wanted = String([choices, slice, this.canvas.width, this.canvas.height]);
    this.#end = end || 1;
    if (wanted !== this.#drawn) this.#plot(context, panels, slice);
    this.#drawn = wanted;
    this.playhead.style.translate = `${MARGIN.left + (time / this.#end) * this.#width}px`;
    Object.assign(this.element, { ariaValueMax: end, ariaValueNow: time, ariaValueText: clockText(time, 1) });
  }

  #plot(context, panels, scrolledTo) {
    const [width, height] = [this.#width, this.element.clientHeight - MARGIN.top - MARGIN.bottom];
    const x = (time) => (time / this.#end) * width;
    const y = (slice) => (1 - (slice + 0.5) / this.numSlices) * height;
    const fill = (fillStyle, ...rectangle) => Object.assign(context, { fillStyle }).fillRect(...rectangle);
    const label = (text, textAlign, ...place) =>
      Object.assign(context, { fillStyle: "#9aa7b8", textAlign }).fillText(text, ...place);
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(MARGIN.left, MARGIN.top);
    Object.assign(context, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });
    fill("#151b23", 0, 0, width, height);
    const times = ticks(this.#end, width, 70, TICK_SECONDS);
    for (const time of times) {
      fill("#27313d", Math.round(x(time)), 0, 1, height);
      label(clockText(time, times[1] < 1 ? 1 : 0), "center", x(time), height + 12);
    }

    if (this.numSlices === 1) {
      const lane = height / panels.length;
      panels.forEach(({ gaze, colour }, row) => {
        for (let index = 0; index < gaze.length; index++) {
          const shade = colour + (index % 2 ? "70" : "c0");
          fill(shade, x(gaze.times[index]), (row + 0.15) * lane, x(gaze.duration(index)), 0.7 * lane);
        }
      });
      return;
    }
    for (const slice of ticks(this.numSlices - 1, height, 20, TICK_SLICES)) {
      fill("#27313d", 0, Math.round(y(slice)), width, 1);
      label(slice, "right", -6, y(slice));
    }
    if (scrolledTo !== null) fill("#e4e9f0", 0, Math.round(y(scrolledTo)), width, 1);
    for (const { gaze, colour } of panels) {
      context.beginPath();
      gaze.slices.forEach((slice, index) => {
        context.lineTo(x(gaze.times[index]), y(slice));
        context.lineTo(x(gaze.times[index + 1]), y(slice));
      });
      // A hairline is many times faster to draw, and a long scanpath needs no more.
      const lineWidth = gaze.length > width ? 1 / devicePixelRatio : 1.6;
      Object.assign(context, { strokeStyle: colour, lineWidth }).stroke();
    }
    context.rotate(-Math.PI / 2);
    label("Slice", "center", -height / 2, 8 - MARGIN.left);
  }
}
