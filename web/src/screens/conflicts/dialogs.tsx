/** Choices that reach beyond one row, and so ask first. */

import { api } from "../../api/client";
import { write } from "../../api/load";
import type { Conflict, Side, Version } from "../../api/types";
import { count } from "../../format";
import { Dialog, Field } from "../../ui/Dialog";

const resolve = (version: Version, choice: object) =>
  write("POST", api(["versions", version.name, "resolve"]), choice);

export function KeepAllDialog({ version, open }: { version: Version; open: number }) {
  return (
    <Dialog
      title={`Decide ${count(open, "open conflict")}`}
      action="Decide all"
      onSubmit={(choice) => resolve(version, choice)}
    >
      <Field
        label="Keep"
        help="What you have decided already stays, and so do cells that merged cleanly."
      >
        <select name="keep">
          <option value="edit">The edit: what {version.name} has</option>
          <option value="target">The target: what {version.parent} has</option>
          <option value="ancestor">The ancestor: undo both</option>
        </select>
      </Field>
    </Dialog>
  );
}

/** A conflict in a table's definition has no key. It is named by its table and column. */
export function KeepDefinitionDialog(props: { version: Version; conflict: Conflict; side: Side }) {
  const { table, columns } = props.conflict;
  const column = columns.length === 1 ? columns[0] : undefined;
  return (
    <Dialog
      title={`Keep the ${props.side}’s definition?`}
      action="Keep"
      onSubmit={() => resolve(props.version, { keep: props.side, table, column, schema: true })}
    >
      <p>
        This decides the definition of {column ? `${column} in ${table}` : table}. Conflicts in rows
        are decided on their own, and this choice may bring some to light.
      </p>
    </Dialog>
  );
}
