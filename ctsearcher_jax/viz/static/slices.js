// Unpacks what packing.py packed, a slice at a time.

const SLICES_CACHED = 48;

async function inflate(base64, format) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream(format))).arrayBuffer();
}

class Slices {
  #cache = new Map();

  constructor(packing) {
    Object.assign(this, packing);
    this.count = this.packed.length;
  }

  /** A slice's levels, channel by channel and row by row. A value is offset + step * level. */
  levels(number) {
    if (!this.#cache.has(number)) {
      if (this.#cache.size === SLICES_CACHED) this.#cache.delete(this.#cache.keys().next().value);
      this.#cache.set(number, this.#unpack(number));
    }
    return this.#cache.get(number);
  }

  async #unpack(number) {
    const bytes = new Uint8Array(await inflate(this.packed[number], "deflate"));
    const size = bytes.length / 2;
    const levels = new Int16Array(size);
    const columns = this.columns;
    for (let start = 0; start < size; start += columns) {
      for (let i = start, left = 0; i < start + columns; i++) {
        const folded = bytes[i] | (bytes[size + i] << 8);
        const above = start ? levels[i - columns] : 0;
        left = levels[i] = ((left + above) >> 1) + ((folded >> 1) ^ -(folded & 1));
      }
    }
    return levels;
  }
}
