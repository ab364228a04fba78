/** What a load did or would do, beyond its totals. */

import { save } from "../../api/client";
import type { Batch, Fault } from "../../api/types";
import { count, number, sentence, sum } from "../../format";
import { Grid } from "../../ui/Grid";
import { Icon } from "../../ui/Icon";
import { TableTallies } from "../../ui/outcomes";
import { Note } from "../../ui/states";

export function Report({ batch }: { batch: Batch }) {
  const overwritten = batch.overwritten.map(
    ({ batch, rows }) => `${count(rows, "row")} of batch ${batch}`,
  );
  return (
    <>
      {batch.outcome !== "committed" && batch.failure && (
        <Note tone="bad">
          <b>{sentence(batch.failure)}</b> {batch.hint && sentence(batch.hint)}
        </Note>
      )}
      {batch.notices.map((notice) => (
        <Note key={notice} tone="info">
          {sentence(notice)}
        </Note>
      ))}
      {overwritten.length > 0 && <Note tone="warn">Overwrites {overwritten.join(", ")}.</Note>}
      {batch.outcome === "committed" && sum(batch) > 0 && (
        <TableTallies tables={batch.tables.filter(sum)} />
      )}
      <Faults noun="check error" faults={batch.errors} total={batch.error_count} />
      <Faults noun="rejected row" faults={batch.rejected_rows} total={batch.rejected} />
    </>
  );
}

const FIELDS = [
  ["file", "File", 64],
  ["line", "Row", 64],
  ["column", "Column", 80],
  ["value", "Value", 70],
  ["check", "Check", 70],
  ["message", "Problem", 200],
] as const;

/** An apostrophe keeps a spreadsheet from taking a value for a formula. */
function csvCell(value: string | number | null): string {
  return `"${String(value ?? "")
    .replace(/^[=+\-@\t\r]/, "'$&")
    .replaceAll('"', '""')}"`;
}

function Faults({ noun, faults, total }: { noun: string; faults: Fault[]; total: number }) {
  if (!faults.length) return null;
  function download() {
    const lines = [
      FIELDS.map(([name]) => name),
      ...faults.map((fault) => FIELDS.map(([name]) => csvCell(fault[name]))),
    ];
    save(
      new Blob(["\ufeff", ...lines.map((line) => `${line.join()}\r\n`)], { type: "text/csv" }),
      `${noun}s.csv`,
    );
  }
  return (
    <div>
      <div class="heading">
        <h3>
          {count(total, noun)}{" "}
          {faults.length < total && <small>the first {number(faults.length)} are listed</small>}
        </h3>
        <button type="button" onClick={download}>
          <Icon name="download" /> Save as CSV
        </button>
      </div>
      <div class="pane framed" style={{ height: `${Math.min(faults.length, 10) * 30 + 48}px` }}>
        <Grid
          label={`${noun}s`}
          columns={FIELDS.map(([id, title, width]) => ({
            id,
            title,
            width,
            text: (fault: Fault) => String(fault[id] ?? ""),
            whole: id !== "value",
            numeric: id === "line",
            grows: id === "message",
            cell: (fault: Fault) => fault[id],
          }))}
          total={faults.length}
          row={(index) => faults[index]}
        />
      </div>
    </div>
  );
}
