/** @file Fetches something that a clip has for each frame, a chunk at a time, so that a long clip needs little memory. */

const CHUNK_FRAMES = 64;
const MOST_CHUNKS = 8;

/** The chunks of one series of a clip, such as its pictures or its skeleton. */
export class Chunks {
  #frameCount;
  #fetchChunk;
  #chunks = new Map();

  /** `fetchChunk` is given the `start` and `count` of some frames, and returns a promise of their chunk. */
  constructor(frameCount, fetchChunk) {
    this.#frameCount = frameCount;
    this.#fetchChunk = fetchChunk;
  }

  /** Returns the chunk that holds a frame, and the frame's index within it. It also asks for the next chunk. */
  async at(frame) {
    const index = frame % CHUNK_FRAMES;
    const start = frame - index;
    const chunk = await this.#chunkFrom(start);
    if (start + CHUNK_FRAMES < this.#frameCount) {
      this.#chunkFrom(start + CHUNK_FRAMES);
    }
    return { chunk, index };
  }

  #chunkFrom(start) {
    let chunk = this.#chunks.get(start);
    if (!chunk) {
      chunk = this.#fetchChunk({ start, count: Math.min(CHUNK_FRAMES, this.#frameCount - start) });
      // Whoever waits for the chunk is told of a failure, and the next to need it asks again.
      chunk.catch(() => this.#chunks.delete(start));
    }
    // A map keeps the order of insertion, so its first key is the one that was used longest ago.
    this.#chunks.delete(start);
    this.#chunks.set(start, chunk);
    if (this.#chunks.size > MOST_CHUNKS) {
      this.#chunks.delete(this.#chunks.keys().next().value);
    }
    return chunk;
  }
}
