/** How each kind of shape looks. Every kind has its own sign and line, so colour is never alone. */

export type Sign = "plus" | "diamond" | "cross" | "ring" | "square" | "triangle";

export interface Look {
  label: string;
  light: string;
  dark: string;
  sign: Sign;
  dashes?: [number, number];
}

export const LOOKS = {
  inserted: { label: "Inserted", light: "#0b7f58", dark: "#3fd19b", sign: "plus" },
  updated: { label: "Updated", light: "#1f63d6", dark: "#74abff", sign: "diamond" },
  before: { label: "Before", light: "#5b6672", dark: "#b3bdc7", sign: "ring", dashes: [3, 2] },
  deleted: { label: "Deleted", light: "#c8371d", dark: "#ff8a70", sign: "cross", dashes: [1, 1.2] },
  ancestor: { label: "Ancestor", light: "#5b6672", dark: "#b3bdc7", sign: "ring", dashes: [3, 2] },
  edit: { label: "Edit", light: "#1f63d6", dark: "#74abff", sign: "diamond" },
  target: { label: "Target", light: "#a85a00", dark: "#f5b04d", sign: "square" },
  violation: { label: "Violation", light: "#c2188a", dark: "#ff7ccf", sign: "triangle" },
} satisfies Record<string, Look>;

export type Kind = keyof typeof LOOKS;

/** The colours of tables, in turn. */
export const TABLE_COLOURS = ["#0f8b96", "#c9772b", "#8a9a5b", "#7d62c4", "#c2547d", "#4a7fc1"];

/** The outline of each sign in a box of 20, and what is drawn on it. The legend uses them too. */
export const SIGNS: Record<Sign, { body: string; mark: string }> = {
  plus: { body: "M2 10a8 8 0 1016 0 8 8 0 10-16 0", mark: "M10 6v8M6 10h8" },
  cross: { body: "M2 10a8 8 0 1016 0 8 8 0 10-16 0", mark: "M7 7l6 6M13 7l-6 6" },
  diamond: { body: "M10 1l9 9-9 9-9-9z", mark: "" },
  triangle: { body: "M10 1l9 17H1z", mark: "M10 8v4M10 15v.1" },
  square: { body: "M3 3h14v14H3z", mark: "" },
  ring: { body: "M2 10a8 8 0 1016 0 8 8 0 10-16 0M5 10a5 5 0 1110 0 5 5 0 11-10 0", mark: "" },
};

const HATCHES: Record<Sign, string> = {
  plus: "M7 4.5v5M4.5 7h5",
  cross: "M0 0l14 14M14 0L0 14",
  diamond: "M-1 1l2-2M0 14L14 0M13 15l2-2",
  triangle: "M0 3.5h14M0 10.5h14M3.5 0v14M10.5 0v14",
  square: "M0 7h14",
  ring: "",
};

export const PIXEL_RATIO = 2;

function draw(size: number, paint: (pen: OffscreenCanvasRenderingContext2D) => void): ImageData {
  const pixels = size * PIXEL_RATIO;
  const pen = new OffscreenCanvas(pixels, pixels).getContext("2d", { willReadFrequently: true });
  if (!pen) return new ImageData(pixels, pixels);
  pen.scale(PIXEL_RATIO, PIXEL_RATIO);
  paint(pen);
  return pen.getImageData(0, 0, pixels, pixels);
}

export function signImage(sign: Sign, colour: string, paper: string): ImageData {
  return draw(22, (pen) => {
    const body = new Path2D(SIGNS[sign].body);
    pen.translate(1, 1);
    Object.assign(pen, { fillStyle: colour, strokeStyle: paper, lineWidth: 2, lineCap: "round" });
    pen.stroke(body);
    pen.fill(body);
    pen.stroke(new Path2D(SIGNS[sign].mark));
  });
}

export function hatchImage(sign: Sign, colour: string): ImageData {
  return draw(14, (pen) => {
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour });
    pen.globalAlpha = sign === "ring" ? 0.04 : 0.13;
    pen.fillRect(0, 0, 14, 14);
    pen.globalAlpha = 0.5;
    pen.stroke(new Path2D(HATCHES[sign]));
  });
}
