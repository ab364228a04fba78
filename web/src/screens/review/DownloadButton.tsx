import type { Params } from "../../address";
import type { Diff } from "../../api/types";
import { ask, Field, Tick } from "../../ui/Dialog";
import { DownloadDialog } from "../../ui/DownloadDialog";
import { Icon } from "../../ui/Icon";
import { changedTables } from "./Differences";

export function DownloadButton({ diff, sides }: { diff: Diff; sides: Params }) {
  const tables = [...new Set(changedTables(diff).map(({ table }) => table))];
  const dialog = (
    <DownloadDialog
      title="Download the differences"
      name="differences"
      path={["diff", "export"]}
      params={sides}
    >
      <Field label="Tables">
        <select name="table">
          {tables.length > 1 && <option value="">All (GeoPackage, Excel or SQLite)</option>}
          {tables.map((table) => (
            <option key={table} value={table}>
              {table}
            </option>
          ))}
        </select>
      </Field>
      <Tick name="before">Add the old values of updated rows</Tick>
    </DownloadDialog>
  );
  return (
    <button aria-label="Download" onClick={() => ask(dialog)}>
      <Icon name="download" /> <span class="spacious">Download</span>
    </button>
  );
}
