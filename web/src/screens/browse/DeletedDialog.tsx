/** The ways to a row that is no longer in its table: by its key, or by the state that deleted it. */

import { change, href } from "../../address";
import { api } from "../../api/client";
import { useLoad } from "../../api/load";
import type { Log, Table } from "../../api/types";
import { count, moment, number, partsOf } from "../../format";
import { Dialog, Field } from "../../ui/Dialog";
import { Loading, ProblemNote } from "../../ui/states";

const SEARCHED = 1000;

export function DeletedDialog({ table, at }: { table: Table; at: string }) {
  const { data, error } = useLoad<Log>(api("log", { at, table: table.name, limit: SEARCHED }));
  const { version } = partsOf(at);
  const deletions = data?.states.flatMap((state, index) => {
    const rows = state.tables.find((changes) => changes.table === table.name)?.deleted;
    const before = data.states[index + 1];
    return rows && before ? { ...state, rows, from: `${version}@${before.id}` } : [];
  });
  return (
    <Dialog
      title={`Find a deleted row of ${table.name}`}
      action="Show its history"
      onSubmit={({ key }) => change({ table: table.name, key })}
    >
      <Field label="Key" help={table.key.join(",")}>
        <input name="key" required spellcheck={false} />
      </Field>
      <h3>Or see what was deleted</h3>
      <ProblemNote error={error} />
      {!data && !error && <Loading what="Reading the history" />}
      <ul class="outcome">
        {deletions?.map(({ id, from, rows, author, moment: when }) => (
          <li key={id}>
            <a
              href={href("review", {
                from,
                to: `${version}@${id}`,
                table: table.name,
                only: "DELETE",
              })}
            >
              {count(rows, "row")}
            </a>{" "}
            <span class="muted">
              by {author}, {moment(when)}
            </span>
          </li>
        ))}
        {deletions?.length === 0 && <li class="muted">No rows were deleted.</li>}
      </ul>
      {data && data.total > SEARCHED && (
        <small class="muted">Only the table’s last {number(SEARCHED)} states are listed.</small>
      )}
    </Dialog>
  );
}
