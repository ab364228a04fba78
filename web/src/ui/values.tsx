/** Small pieces that every screen shows the same way. */

import type { Cell, Column, Counts, Operation, Version } from "../api/types";
import { age, cellText, countsInWords, moment, number, sum } from "../format";

/** A cell, always as text. Null and the empty text look different from any value. */
export function Value({ of }: { of: Cell | undefined }) {
  if (of === undefined) return null;
  if (of === null || of === "") return <i class="absent">{of === null ? "null" : "empty"}</i>;
  return <bdi>{cellText(of)}</bdi>;
}

export function Changed(props: {
  from: Cell | undefined;
  to: Cell | undefined;
  words?: string | null;
}) {
  if (props.words) return <ins>{props.words}</ins>;
  return (
    <>
      <del>
        <Value of={props.from ?? null} />
      </del>
      {" → "}
      <ins>
        <Value of={props.to ?? null} />
      </ins>
    </>
  );
}

export const isNumeric = (column: Column) => /^(int|number|float|decimal)/.test(column.type);

export const OPERATIONS = {
  INSERT: { sign: "+", word: "Inserted", counted: "inserted" },
  UPDATE: { sign: "◆", word: "Updated", counted: "updated" },
  DELETE: { sign: "×", word: "Deleted", counted: "deleted" },
} as const;

export function OperationBadge({ of }: { of: Operation }) {
  const { sign, word, counted } = OPERATIONS[of];
  return (
    <span class={`badge ${counted}`}>
      <b aria-hidden="true">{sign}</b>
      {word}
    </span>
  );
}

export function Tally({ of }: { of: Counts }) {
  if (!sum(of)) return <span class="muted">none</span>;
  return (
    <span class="tally" role="img" aria-label={countsInWords(of)} title={countsInWords(of)}>
      {Object.values(OPERATIONS).map(
        ({ sign, counted }) =>
          of[counted] > 0 && (
            <span key={counted} class={counted}>
              <b>{sign}</b>
              {number(of[counted])}
            </span>
          ),
      )}
    </span>
  );
}

export function Age({ of }: { of: string }) {
  return (
    <time dateTime={of} title={moment(of)}>
      {age(of)}
    </time>
  );
}

export function VersionOptions({ versions }: { versions: Version[] }) {
  return (
    <>
      {versions.map(({ name }) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </>
  );
}

export function VersionPicker(props: {
  versions: Version[];
  value: string;
  onPick: (name: string) => void;
}) {
  return (
    <label class="inline">
      <span>Version</span>
      <select value={props.value} onChange={(event) => props.onPick(event.currentTarget.value)}>
        <VersionOptions versions={props.versions} />
      </select>
    </label>
  );
}
