// Varints and counted strings.
import { printable } from "./format.js";

const UTF8 = new TextDecoder("utf-8", { ignoreBOM: true });

export class Reader {
  /** @param {Uint8Array} bytes @param {number} at */
  constructor(bytes, at) {
    this.bytes = bytes;
    this.at = at;
  }

  number() {
    for (let sum = 0, scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      sum += (byte & 127) * scale;
      if (!(byte >= 128)) return sum;
    }
  }

  /** An item, a frame or a time; -1 if there is none. */
  optional() {
    return this.number() - 1;
  }

  /** @param {number} length */
  take(length) {
    return this.bytes.subarray(this.at, (this.at += length));
  }

  text() {
    return printable(UTF8.decode(this.take(this.number())));
  }

  float() {
    return new DataView(this.take(8).slice().buffer).getFloat64(0, true);
  }

  /** @template T @param {() => T} read */
  list(read) {
    return Array.from({ length: this.number() }, read);
  }

  /** @template {string} Key @param {Key[]} keys */
  numbers(...keys) {
    return /** @type {Record<Key, number>} */ (Object.fromEntries(keys.map((key) => [key, this.number()])));
  }
}
