/** Choices that reach beyond the row on the screen, and so show their effect first. */

import type { Conflict, Resolved, Side, Version } from "../../api/types";
import { count, number, sum } from "../../format";
import { DecisionDialog } from "../../ui/DecisionDialog";
import { Field } from "../../ui/Dialog";
import { RowChange, TableTallies } from "../../ui/outcomes";
import { Note } from "../../ui/states";
import { changedTables } from "../review/Differences";

function Effect({ resolved: { effect, conflicts }, at }: { resolved: Resolved; at: string }) {
  const tables = changedTables({ tables: effect ?? [] });
  const rows = tables.flatMap(
    ({ table, rows }) => rows?.map((change) => ({ table, change })) ?? [],
  );
  const unlisted = tables.reduce((all, table) => all + sum(table), 0) - rows.length;
  return (
    <>
      <p>
        {tables.length
          ? "Compared with keeping the other side:"
          : "Keeping the other side would come to the same."}
      </p>
      <TableTallies tables={tables} />
      {rows.map((row, index) => (
        <RowChange key={index} {...row} at={at} />
      ))}
      {unlisted > 0 && <p class="muted">And {number(unlisted)} more.</p>}
      {conflicts > 0 && <Note tone="info">{count(conflicts, "conflict")} will still be open.</Note>}
    </>
  );
}

interface Props {
  version: Version;
  /** The token of the list on the screen. */
  seen: string;
}

export function KeepAllDialog({ version, seen, open }: Props & { open: number }) {
  return (
    <DecisionDialog<Resolved>
      title={`Decide ${count(open, "open conflict")}`}
      action="Decide all"
      path={["versions", version.name, "resolve"]}
      seen={seen}
      preview={(resolved) => <Effect resolved={resolved} at={version.name} />}
    >
      <Field
        label="Keep"
        help="What has been decided already stays, and so do cells that merged cleanly."
      >
        <select name="keep">
          <option value="edit">The edit: what {version.name} has</option>
          <option value="target">The target: what {version.parent} has</option>
          <option value="ancestor">The ancestor: undo both</option>
        </select>
      </Field>
    </DecisionDialog>
  );
}

/** For a conflict over a constraint or a definition. One over a definition has no key. */
export function KeepDialog(props: Props & { conflict: Conflict; side: Side }) {
  const { table, key, columns } = props.conflict;
  const column = columns.length === 1 ? columns[0] : undefined;
  const which = key === null ? { table, column, schema: true } : { table, key };
  const subject =
    key === null ? `the definition of ${column ? `${column} in ` : ""}${table}` : `${table} ${key}`;
  return (
    <DecisionDialog<Resolved>
      title={`Keep the ${props.side}?`}
      action="Keep"
      path={["versions", props.version.name, "resolve"]}
      request={{ keep: props.side, ...which }}
      seen={props.seen}
      preview={(resolved) => <Effect resolved={resolved} at={props.version.name} />}
    >
      <p>This decides {subject}. It takes effect at the next reconcile or post.</p>
    </DecisionDialog>
  );
}
