// The viewer's state, and the keys, buttons and gestures that change it.

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8, 16, 32];
const PANELS_OFFERED = 4;
const WHEEL_PIXELS_PER_SLICE = 30;
const $ = (selector) => document.querySelector(selector);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class Viewer {
  panels = [];
  #isStale = false;
  #isDrawing = false;
  #tickedAt = 0;

  constructor(scene, renderer) {
    Object.assign(this, { scene, renderer, timeline: new Timeline($("#timeline"), renderer.slices.count) });
    const { window, heatmap, speed } = scene.opening;
    // A null slice means that each panel follows its own gaze.
    this.state = { time: 0, playing: false, slice: null, marks: true, zoom: 1, pan: [0, 0], heatmap, speed };
    this.state.window = scene.windows[window];
    this.speeds = [...new Set([...SPEEDS, speed])].sort((a, b) => a - b);
    const groups = scene.groups.map((group) => {
      group.heat = new Slices(group.heat);
      return group.scanpaths.map((scanpath) => new Gaze(scanpath, group));
    });
    this.gazes = groups.flat();
    this.firstOfEachGroup = groups.map((group) => group[0]);
  }

  get end() {
    return Math.max(...this.panels.map((panel) => panel.gaze.end));
  }

  showPanels(count) {
    for (const panel of this.panels.splice(count)) panel.element.remove();
    while (this.panels.length < count) {
      const isFree = (gaze) => this.panels.every((panel) => panel.gaze !== gaze);
      const gaze = [...this.firstOfEachGroup, ...this.gazes].find(isFree);
      const colour = this.scene.colours[this.panels.length % this.scene.colours.length];
      const panel = new Panel(this.scene, this.renderer, this.gazes, gaze, colour);
      this.panels.push(panel);
      $("main").append(panel.element);
      listenToPanel(this, panel);
    }
    if (!this.panels.includes(this.active)) this.active = this.panels[0];
    this.change();
  }

  change(changes = {}) {
    Object.assign(this.state, changes);
    this.state.time = clamp(this.state.time, 0, this.end);
    this.#isStale = true;
    $("main").ariaBusy = true;
    if (!this.#isDrawing) this.#drawUntilFresh().catch(fail);
  }

  seek(time) {
    this.change({ time, slice: null });
  }

  step(fixations) {
    const { gaze } = this.active;
    this.state.playing = false;
    this.seek(gaze.times[clamp(gaze.at(this.state.time) + fixations, 0, Math.max(gaze.length - 1, 0))]);
  }

  scroll(slices) {
    if (this.scene.isImage) return;
    const slice = clamp(this.active.slice(this.state) + slices, 0, this.renderer.slices.count - 1);
    this.change({ slice, playing: false });
  }

  togglePlaying() {
    const { playing, time } = this.state;
    if (playing) this.#tick();
    this.#tickedAt = performance.now();
    this.change(playing ? { playing: false } : { playing: true, slice: null, time: time < this.end ? time : 0 });
  }

  /** Keeps in place the point at `fixed`, in stage heights from the centre. */
  zoomBy(factor, fixed = [0, 0]) {
    const zoom = clamp(this.state.zoom * factor, 1, 16);
    const pan = this.state.pan.map((each, axis) => fixed[axis] + ((each - fixed[axis]) * zoom) / this.state.zoom);
    this.change({ zoom, pan: zoom === 1 ? [0, 0] : pan });
  }

  panBy(...shift) {
    this.change({ pan: this.state.pan.map((each, axis) => each + shift[axis]) });
  }

  /** Time follows the clock, so a slow machine drops frames and does not fall behind. */
  #tick() {
    const [state, now] = [this.state, performance.now()];
    state.time = Math.min(state.time + ((now - this.#tickedAt) / 1000) * state.speed, this.end);
    state.playing = state.time < this.end;
    this.#tickedAt = now;
  }

  async #drawUntilFresh() {
    this.#isDrawing = true;
    while (this.#isStale || this.state.playing) {
      await new Promise(requestAnimationFrame);
      this.#isStale = false;
      if (this.state.playing) this.#tick();
      const state = { ...this.state };
      this.#arrange();
      for (const panel of [...this.panels]) await panel.draw(state);
      this.timeline.draw(this.panels, state, this.end);
      this.#showControls(state);
    }
    this.#isDrawing = false;
    $("main").ariaBusy = false;
  }

  /** Takes the number of columns that shows the slices largest. */
  #arrange() {
    const [main, count, [width, height]] = [$("main"), this.panels.length, this.scene.extent];
    const speaks = this.panels.some((panel) => panel.gaze.said.length);
    document.body.classList.toggle("speaks", speaks);
    const bars = this.active.element.clientHeight - this.active.stage.clientHeight;
    const scales = this.panels.map((_, index) =>
      Math.min(
        main.clientWidth / (index + 1) / width,
        (main.clientHeight / Math.ceil(count / (index + 1)) - bars) / height,
      ),
    );
    main.style.setProperty("--columns", scales.indexOf(Math.max(...scales)) + 1);
  }

  #showControls(state) {
    for (const button of document.querySelectorAll("[data-window]")) {
      button.ariaPressed = this.scene.windows[button.dataset.window] === state.window;
    }
    for (const layer of ["heatmap", "marks"]) $(`#${layer}`).ariaPressed = state[layer];
    for (const panel of this.panels) panel.element.classList.toggle("active", panel === this.active);
    setText($("#play"), state.playing ? "Pause" : "Play");
    setText($("#clock"), `${clockText(state.time, 1)} / ${clockText(this.end, 1)}`);
  }
}

/** Calls `move` with each pointer event from a press until its release. */
function onDrag(element, move) {
  element.addEventListener("pointerdown", (event) => element.setPointerCapture(event.pointerId));
  element.addEventListener("pointermove", (event) => element.hasPointerCapture(event.pointerId) && move(event));
}

function listenToPanel(viewer, panel) {
  const { stage } = panel;
  const activate = () => {
    viewer.active = panel;
    viewer.change();
  };
  const point = (pointer) => {
    panel.pointer = pointer;
    viewer.change();
  };
  panel.element.addEventListener("focusin", activate);
  panel.choice.addEventListener("change", () => viewer.change({ slice: null }));
  stage.addEventListener("pointermove", (event) => point([event.offsetX, event.offsetY]));
  stage.addEventListener("pointerleave", () => point(null));
  stage.addEventListener("dblclick", () => viewer.zoomBy(0));
  onDrag(stage, ({ movementX, movementY, shiftKey, buttons, pointerType }) => {
    if (shiftKey || buttons !== 1 || viewer.scene.isImage) {
      return viewer.panBy(movementX / stage.clientHeight, movementY / stage.clientHeight);
    }
    if (pointerType === "touch") return viewer.scroll(-Math.sign(movementY));
    const [low, high] = viewer.state.window;
    const half = Math.max(((high - low) / 2) * Math.exp(movementX / 300), viewer.renderer.slices.step);
    const level = (low + high) / 2 + (half * movementY) / 200;
    viewer.change({ window: [level - half, level + half] });
  });
  let travelled = 0; // A touchpad sends many small steps, and a wheel one large one for each notch.
  stage.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      activate();
      if (event.ctrlKey || viewer.scene.isImage) {
        const fixed = [event.offsetX - stage.clientWidth / 2, event.offsetY - stage.clientHeight / 2];
        const factor = Math.exp(-clamp(event.deltaY, -25, 25) / 125);
        return viewer.zoomBy(
          factor,
          fixed.map((each) => each / stage.clientHeight),
        );
      }
      travelled += event.deltaY;
      if (Math.abs(travelled) >= WHEEL_PIXELS_PER_SLICE) {
        viewer.scroll(-Math.sign(travelled));
        travelled = 0;
      }
    },
    { passive: false },
  );
}

function keyActions(viewer) {
  const { state } = viewer;
  const move = (direction) => (shift) => (shift ? viewer.seek(state.time + 5 * direction) : viewer.step(direction));
  const changeSpeed = (by) => () => {
    $("#speed").selectedIndex = clamp($("#speed").selectedIndex + by, 0, viewer.speeds.length - 1);
    $("#speed").onchange();
  };
  const windows = [...document.querySelectorAll("[data-window]")];
  return {
    ...Object.fromEntries(windows.map((button, index) => [index + 1, () => button.click()])),
    " ": () => viewer.togglePlaying(),
    arrowleft: move(-1),
    arrowright: move(1),
    home: () => viewer.step(-Infinity),
    end: () => viewer.step(Infinity),
    arrowup: () => viewer.scroll(1),
    arrowdown: () => viewer.scroll(-1),
    pageup: () => viewer.scroll(10),
    pagedown: () => viewer.scroll(-10),
    "[": changeSpeed(-1),
    "]": changeSpeed(1),
    h: () => viewer.change({ heatmap: !state.heatmap }),
    f: () => viewer.change({ marks: !state.marks }),
    n: (shift) => {
      const { choice } = viewer.active;
      choice.selectedIndex = (choice.selectedIndex + (shift ? choice.length - 1 : 1)) % choice.length;
      viewer.change({ slice: null });
    },
    "+": () => viewer.zoomBy(1.25),
    "=": () => viewer.zoomBy(1.25),
    "-": () => viewer.zoomBy(0.8),
    0: () => viewer.zoomBy(0),
    w: () => viewer.panBy(0, 0.1),
    a: () => viewer.panBy(0.1, 0),
    s: () => viewer.panBy(0, -0.1),
    d: () => viewer.panBy(-0.1, 0),
    "?": () => $("dialog").showModal(),
  };
}

function listenToControls(viewer) {
  const actions = keyActions(viewer);
  const buttons = { play: " ", previous: "arrowleft", next: "arrowright", heatmap: "h", marks: "f", help: "?" };
  for (const [id, key] of Object.entries(buttons)) $(`#${id}`).onclick = () => actions[key](false);
  for (const button of document.querySelectorAll("[data-window]")) {
    button.onclick = () => viewer.change({ window: viewer.scene.windows[button.dataset.window] });
  }
  for (const speed of viewer.speeds)
    $("#speed").add(new Option(`${speed}×`, speed, false, speed === viewer.state.speed));
  $("#speed").onchange = () => viewer.change({ speed: Number($("#speed").value) });
  const numGroups = viewer.firstOfEachGroup.length;
  for (let count = 1; count <= clamp(viewer.gazes.length, numGroups, Math.max(PANELS_OFFERED, numGroups)); count++) {
    $("#panel-count").add(new Option(count, count, false, count === numGroups));
  }
  $("#panel-count").onchange = () => viewer.showPanels(Number($("#panel-count").value));
  const seekTo = (event) => viewer.seek(viewer.timeline.timeAt(event.clientX));
  $("#timeline").addEventListener("pointerdown", seekTo);
  onDrag($("#timeline"), seekTo);
  new ResizeObserver(() => viewer.change()).observe($("main"));

  // A control that was reached by Tab keeps its own keys. One that was clicked gives them back.
  let usedPointer = false;
  addEventListener("pointerdown", () => (usedPointer = true));
  for (const [type, controls] of [
    ["click", "button"],
    ["change", "select"],
  ]) {
    addEventListener(type, ({ target }) => usedPointer && target.matches(controls) && target.blur());
  }
  addEventListener("keydown", (event) => {
    usedPointer = false;
    const key = event.key.toLowerCase();
    const isNative = event.target.matches("select")
      ? key === " " || key.length > 1
      : event.target.matches("button") && key === " ";
    const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isNative || isShortcut || $("dialog").open || !Object.hasOwn(actions, key)) return;
    event.preventDefault();
    actions[key](event.shiftKey);
  });
}

function fail(error) {
  const reason = error.message ?? "A part of it could not be loaded.";
  Object.assign($("#failure"), { hidden: false, textContent: `This page cannot be drawn. ${reason}` });
  console.error(error);
}

async function start() {
  const scene = JSON.parse($("#scene").textContent);
  const slices = new Slices(JSON.parse($("#slices").textContent));
  const library = await loadNiivue($("#niivue-gzip").textContent);
  $("#renderer").addEventListener("webglcontextlost", () => fail(new Error("The graphics card was reset. Reload it.")));
  const viewer = new Viewer(scene, await Renderer.create(library, $("#renderer"), slices, scene.extent));
  viewer.showPanels(scene.groups.length);
  listenToControls(viewer);
}

start().catch(fail);
