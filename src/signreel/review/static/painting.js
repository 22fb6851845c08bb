/** @file Draws pictures, skeletons, boxes and motion on a canvas. Points are fractions of the canvas. */

import { set } from "./set.js";

// These are the report's colours.
const COLOURS = {
  signer: "#00e676",
  other: "#ffd600",
  view: "#00b0ff",
  motion: "#ff2d55",
  body: "#ffffff",
  left_hand: "#ff9100",
  right_hand: "#e05bff",
  face: "#b2ebf2",
};
const PLAIN_GROUND = "#20232a";

/** The words for each kind of box and each crop. */
export const PART_NAMES = {
  signer: "signer",
  other: "other face",
  view: "stored view",
  left_hand: "left hand",
  right_hand: "right hand",
  face: "face",
  mask: "matte",
};

/** Gives a canvas the shape of `size`, with this many pixels on its long side. */
export function shapeCanvas(canvas, [width, height], longSide) {
  const zoom = longSide / Math.max(width, height);
  canvas.width = Math.round(width * zoom);
  canvas.height = Math.round(height * zoom);
}

/** Decodes a JPEG for `paintPicture` or `paintMotion`. There is nothing to decode for a clip without pictures. */
export async function decode(jpeg) {
  return jpeg ? await createImageBitmap(jpeg) : null;
}

/** Fills a canvas with a decoded picture and frees the picture, or fills it with a plain ground if there is none. */
export function paintPicture(canvas, bitmap) {
  const context = canvas.getContext("2d");
  if (bitmap) {
    context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    bitmap.close();
  } else {
    context.fillStyle = PLAIN_GROUND;
    context.fillRect(0, 0, canvas.width, canvas.height);
  }
}

/** Dims a canvas, lights it up where a grey picture of the motion is bright, and frees that picture. */
export function paintMotion(canvas, bitmap) {
  const tinted = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  tinted.drawImage(bitmap, 0, 0);
  tinted.globalCompositeOperation = "multiply";
  tinted.fillStyle = COLOURS.motion;
  tinted.fillRect(0, 0, bitmap.width, bitmap.height);
  bitmap.close();

  dim(canvas, 0.45);
  const context = canvas.getContext("2d");
  context.globalCompositeOperation = "lighter";
  context.drawImage(tinted.canvas, 0, 0, canvas.width, canvas.height);
  context.globalCompositeOperation = "source-over";
}

/** Darkens a canvas by a share from 0 to 1. */
export function dim(canvas, share) {
  const context = canvas.getContext("2d");
  context.fillStyle = `rgb(0 0 0 / ${share})`;
  context.fillRect(0, 0, canvas.width, canvas.height);
}

function lineWidthFor(canvas) {
  return Math.max(Math.max(canvas.width, canvas.height) / 280, 1.5);
}

/** Draws one frame of a skeleton, which has for each part and frame null or a list of x, y, x, y and so on. */
export function paintSkeleton(canvas, skeleton, frame) {
  const context = canvas.getContext("2d");
  context.lineCap = "round";
  for (const [part, limbs] of Object.entries(set.limbs)) {
    const points = skeleton[part]?.[frame];
    if (!points) {
      continue;
    }
    const path = new Path2D();
    for (const [from, to] of limbs) {
      if (points[2 * from] !== null && points[2 * to] !== null) {
        path.moveTo(points[2 * from] * canvas.width, points[2 * from + 1] * canvas.height);
        path.lineTo(points[2 * to] * canvas.width, points[2 * to + 1] * canvas.height);
      }
    }
    const lineWidth = lineWidthFor(canvas) * (part === "face" ? 0.5 : 1);
    // A dark edge keeps a light line visible on a light shirt.
    context.lineWidth = 2 * lineWidth;
    context.strokeStyle = "#0007";
    context.stroke(path);
    context.lineWidth = lineWidth;
    context.strokeStyle = COLOURS[part];
    context.stroke(path);
  }
}

/** Outlines a box and writes its kind on it, so that the colour need not be told apart. */
export function paintBox(canvas, kind, [x0, y0, x1, y1]) {
  const context = canvas.getContext("2d");
  const lineWidth = lineWidthFor(canvas);
  const left = x0 * canvas.width;
  const top = y0 * canvas.height;
  context.lineWidth = lineWidth;
  context.strokeStyle = COLOURS[kind];
  context.strokeRect(left, top, (x1 - x0) * canvas.width, (y1 - y0) * canvas.height);

  const fontSize = 7 * lineWidth;
  const textLeft = Math.max(left, 0);
  const textTop = Math.max(top, 0);
  context.font = `${fontSize}px sans-serif`;
  context.fillStyle = COLOURS[kind];
  context.fillRect(textLeft, textTop, context.measureText(PART_NAMES[kind]).width + 2 * lineWidth, 1.3 * fontSize);
  context.fillStyle = "#000";
  context.fillText(PART_NAMES[kind], textLeft + lineWidth, textTop + fontSize);
}
