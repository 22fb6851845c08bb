/** @file Talks to the server. Every address is relative, since the page's own holds the token. */

// A request that takes longer than this has probably met a broken tunnel, which would never answer.
const MOST_MILLISECONDS = 60_000;
const NO_ANSWER = "signreel review does not answer. If you have stopped it, start it again and open its new address.";

/** A request has failed. The status is HTTP's, or 0 if no answer came. */
class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function send(address, options) {
  let response;
  try {
    response = await fetch(address, { ...options, signal: options.signal ?? AbortSignal.timeout(MOST_MILLISECONDS) });
  } catch (error) {
    throw error.name === "AbortError" ? error : new RequestError(NO_ANSWER, 0);
  }
  if (!response.ok) {
    const answer = await response.json().catch(() => ({}));
    const message = answer.error ?? `the server answered with status ${response.status}`;
    throw new RequestError(asSentence(message), response.status);
  }
  return response;
}

/** Returns one of the server's messages as a sentence. They are worded for the command line. */
export function asSentence(message) {
  const capitalised = message.replace(/^(?!signreel)[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
  return /[.?!]$/.test(capitalised) ? capitalised : `${capitalised}.`;
}

function addressOf(route, parameters) {
  return `api/${route}?${new URLSearchParams(parameters)}`;
}

/** Returns the JSON at a route. The parameters may be anything that URLSearchParams takes. */
export async function get(route, parameters = {}, signal = undefined) {
  const response = await send(addressOf(route, parameters), { signal });
  return response.json();
}

/** Posts JSON to a route, and returns the JSON of the answer. */
export async function post(route, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await send(`api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
  return response.json();
}

/**
 * @typedef {object} Bundle
 * @property {[number, number]} size The width and height of the picture.
 * @property {number[]} times The time of each frame, in seconds.
 * @property {Blob[]} pictures A JPEG for each frame, or none if there is only a skeleton.
 * @property {object} [skeleton]
 * @property {number} bytes How much memory it takes.
 */

/** Returns the bundle at a route. It arrives as the length of a JSON header, that header, and then the JPEG files. */
export async function getBundle(route, parameters, signal) {
  const response = await send(addressOf(route, parameters), { signal });
  const buffer = await response.arrayBuffer();
  const headerStart = Uint32Array.BYTES_PER_ELEMENT;
  const headerEnd = headerStart + new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(headerStart, headerEnd)));

  const pictures = [];
  let start = headerEnd;
  for (const length of header.lengths) {
    pictures.push(new Blob([new Uint8Array(buffer, start, length)], { type: "image/jpeg" }));
    start += length;
  }
  return { ...header, pictures, bytes: buffer.byteLength };
}
