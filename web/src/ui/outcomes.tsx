/** What a write does, or would do, to tables and rows. */

import { useLabels } from "../api/labels";
import type { Change, Outcome, TableCounts } from "../api/types";
import { count, sum } from "../format";
import { Note } from "./states";
import { Changed, OperationBadge, Tally, Value } from "./values";

const CONFLICTS_NAMED = 5;

export function TableTallies(props: {
  tables: (TableCounts & { schema_changes?: { text: string }[] })[];
}) {
  return (
    <ul class="chips" aria-label="Tables">
      {props.tables.map((table, index) => (
        <li key={index}>
          <b>{table.table}</b> {sum(table) > 0 && <Tally of={table} />}{" "}
          {table.schema_changes?.map(({ text }) => text).join("; ") ??
            (!sum(table) && "definition")}
        </li>
      ))}
    </ul>
  );
}

/** A changed row in one line: the cells that change, or all of a row that comes or goes. */
/** `at` is the state whose aliases and labels it shows. */
export function RowChange({ table, change, at }: { table: string; change: Change; at: string }) {
  const labels = useLabels(at, table);
  const values = change.new ?? change.old ?? {};
  const isUpdate = change.operation === "UPDATE";
  return (
    <div class="row-change">
      <OperationBadge of={change.operation} /> {table} <b>{change.key}</b>
      {(isUpdate ? change.columns : Object.keys(values)).map((name) => (
        <span key={name}>
          <span class="muted">{labels.title(name)}</span>{" "}
          {isUpdate ? (
            <Changed change={change} column={name} labels={[labels, labels]} />
          ) : (
            <Value of={values[name]} label={labels.of(values, name)} />
          )}
        </span>
      ))}
    </div>
  );
}

/** A dry run of a merge: the conflicts or violations that stop it, or else what it writes. */
export function Writes({ outcome }: { outcome: Outcome }) {
  if (outcome.conflicts) {
    const named = outcome.conflict_details?.slice(0, CONFLICTS_NAMED) ?? [];
    const rows = named.map(({ table, key, columns }) => `${table} ${key ?? columns.join(", ")}`);
    return (
      <Note tone="warn">
        <b>Stopped by {count(outcome.conflicts, "conflict")}:</b> {rows.join(", ")}
        {outcome.conflicts > rows.length && " and more"}. Nothing will change.
      </Note>
    );
  }
  if (outcome.violations) {
    const named = outcome.violation_details?.slice(0, CONFLICTS_NAMED) ?? [];
    return (
      <Note tone="warn">
        <b>Stopped by {count(outcome.violations, "violation")} of the rules:</b>{" "}
        {named.map(({ text }) => text).join("; ")}
        {outcome.violations > named.length && " and more"}. Nothing will change.
      </Note>
    );
  }
  if (!outcome.tables.length) return <p>No rows of {outcome.version} change.</p>;
  return (
    <>
      <p>
        Writes to <b>{outcome.version}</b>:
      </p>
      <TableTallies tables={outcome.tables} />
    </>
  );
}
