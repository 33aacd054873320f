// A scanpath in time, and its marks on a slice.

const RINGS_PER_SLICE = 200; // More would hide the scan. Those nearest in time are kept.

class Gaze {
  constructor(scanpath, group) {
    Object.assign(this, scanpath, { group, length: scanpath.slices.length, end: scanpath.times.at(-1) });
  }

  /** The fixation under way. The last one stays when the scanpath has ended; -1 if there are none. */
  at(time) {
    let [low, high] = [-1, this.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.times[middle] <= time) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  duration(index) {
    return this.times[index + 1] - this.times[index];
  }

  sentence(index) {
    return this.sentences[this.said[index]] ?? "";
  }

  /** Rings the fixations on this slice, and joins the latest ones, on whichever slice they are. */
  draw(context, box, { slice, current, colour, trail }) {
    const pixel = devicePixelRatio;
    const place = (index) => [box.x + this.across[index] * box.width, box.y + this.down[index] * box.height];
    const stroke = (width, alpha, trace) => {
      context.beginPath();
      trace();
      context.globalAlpha = alpha;
      // The dark edge keeps a line visible on bone.
      for (const [strokeStyle, extra] of [
        ["#0008", 1.5],
        [colour, 0],
      ]) {
        Object.assign(context, { strokeStyle, lineWidth: (width + extra) * pixel }).stroke();
      }
    };
    const circle = (index) => context.arc(...place(index), this.radii[index] * box.width, 0, 2 * Math.PI);
    const ring = (index, width, alpha) => stroke(width, alpha, () => circle(index));

    const isFollowed = this.slices[current] === slice;
    context.save();
    if (isFollowed) {
      // Nothing is drawn over what is being looked at.
      context.beginPath();
      circle(current);
      context.rect(0, 0, context.canvas.width, context.canvas.height);
      context.clip("evenodd");
    }
    const here = this.slices.flatMap((each, index) => (each === slice && index !== current ? index : []));
    here.sort((a, b) => Math.abs(a - current) - Math.abs(b - current));
    for (const index of here.slice(0, RINGS_PER_SLICE)) ring(index, 1.5, index < current ? 1 : 0.5);
    for (let index = Math.max(current - trail, 0); isFollowed && index < current; index++) {
      const alpha = 1 - (0.7 * (current - index - 1)) / trail;
      stroke(1.5, alpha, () => [index, index + 1].forEach((each) => context.lineTo(...place(each))));
    }
    context.restore();
    if (isFollowed) ring(current, 3, 1);
  }
}
