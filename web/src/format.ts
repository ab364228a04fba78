/** Numbers, sizes and times in words. */

import type { Cell, Counts } from "./api/types";

const numbers = new Intl.NumberFormat();
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const ages = new Intl.RelativeTimeFormat("en");

export const number = (value: number) => numbers.format(value);

export const count = (value: number, noun: string, plural = `${noun}s`) =>
  `${number(value)} ${value === 1 ? noun : plural}`;

export const moment = (text: string) => moments.format(new Date(text));

/** A shape that comes as GeoJSON is named by its type. */
export const cellText = (cell: Cell | undefined) =>
  cell && typeof cell === "object" ? cell.type : String(cell);

export const sum = (counts: Counts) => counts.inserted + counts.updated + counts.deleted;

export function countsInWords(counts: Counts): string {
  const kinds = (["inserted", "updated", "deleted"] as const).filter((kind) => counts[kind]);
  return kinds.map((kind) => `${number(counts[kind])} ${kind}`).join(", ") || "no rows changed";
}

export function bytes(value: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, value)) / 3));
  const scaled = Number((value / 1000 ** power).toPrecision(3));
  return `${number(scaled)}\u00a0${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const SPANS = [
  ["year", 365 * 86400],
  ["month", 30 * 86400],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
] as const;

export function age(text: string): string {
  const seconds = (Date.now() - Date.parse(text)) / 1000;
  const span = SPANS.find(([, length]) => seconds >= length);
  return span ? ages.format(-Math.floor(seconds / span[1]), span[0]) : "just now";
}

/** The server writes its messages as the command line does: in lower case, with no full stop. */
export function sentence(text: string): string {
  // A first word such as a table's name has to keep its case.
  const opening =
    /^(an?|add|batch|both|choose|correct|give|it|load|name|no|nothing|only|the|there|this|to|use|you) /;
  const begun = opening.test(text) ? text.charAt(0).toUpperCase() + text.slice(1) : text;
  return /[.?!]$/.test(begun) ? begun : `${begun}.`;
}

/** The two parts of a reference such as `study@12`. */
export function partsOf(reference: string) {
  const sign = reference.lastIndexOf("@");
  return { version: reference.slice(0, sign), at: reference.slice(sign + 1) };
}
