import { change } from "../../address";
import { api } from "../../api/client";
import { useLoad } from "../../api/load";
import type { ChangedRows, Outcome } from "../../api/types";
import { countsInWords } from "../../format";
import { DecisionDialog } from "../../ui/DecisionDialog";
import { RowChange, Writes } from "../../ui/outcomes";
import { tell } from "../../ui/toasts";

interface Props {
  table: string;
  rowKey: string;
  version: string;
  at: string;
}

export function RestoreDialog({ table, rowKey: key, version, at }: Props) {
  const undone = useLoad<ChangedRows>(
    api(["diff", table, "rows"], { from: version, to: at, key, geometry: "summary" }),
  ).data?.rows[0];
  return (
    <DecisionDialog<Outcome>
      title={`Restore ${key}?`}
      action="Restore"
      path="restore"
      request={{ at, version, selection: [{ table, keys: [key] }] }}
      allows={(outcome) => outcome.tables.length > 0}
      preview={(outcome) => (
        <>
          <Writes outcome={outcome} />
          {undone && <RowChange table={table} change={undone} at={version} />}
        </>
      )}
      onDone={(outcome) => {
        tell(`Restored ${key}: ${countsInWords(outcome)}.`);
        change({ at: null, table: outcome.tables.length === 1 ? outcome.tables[0]?.table : table });
      }}
    >
      <p>
        The row goes back to how it was at this moment, as a new state of {version}. Its history
        stays.
      </p>
    </DecisionDialog>
  );
}
