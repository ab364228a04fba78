/** Small pieces that every screen shows the same way. */

import type { Labels } from "../api/labels";
import type { Cell, Change, Column, Counts, Operation, Version } from "../api/types";
import { age, cellText, countsInWords, moment, number, sum } from "../format";

/**
 * A cell, always as text. Null and the empty text look different from any value. A code stays
 * beside its label, since filters need it.
 */
export function Value({ of, label }: { of: Cell | undefined; label?: string | undefined }) {
  if (of === undefined) return null;
  if (of === null || of === "") return <i class="absent">{of === null ? "null" : "empty"}</i>;
  if (!label) return <bdi>{cellText(of)}</bdi>;
  return (
    <>
      <bdi>{label}</bdi> <small class="muted">{cellText(of)}</small>
    </>
  );
}

export function ColumnTitle({ name, labels }: { name: string; labels: Labels }) {
  return <span title={labels.tooltip(name)}>{labels.title(name)}</span>;
}

/** One cell of a row, before and after a change. */
export function Changed(props: {
  change: Partial<Pick<Change, "old" | "new">>;
  column: string;
  /** Those of the earlier state, and of the later. */
  labels: [Labels, Labels];
  words?: string | null;
}) {
  const { change, column, labels, words } = props;
  if (words) return <ins>{words}</ins>;
  return (
    <>
      <del>
        <Value of={change.old?.[column] ?? null} label={labels[0].of(change.old, column)} />
      </del>
      {" → "}
      <ins>
        <Value of={change.new?.[column] ?? null} label={labels[1].of(change.new, column)} />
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
