/** What each commit type would do with a package, as a choice between them. */

import type { Batch, Preview } from "../../api/types";
import { count, number } from "../../format";

const MEANINGS: Partial<Record<string, string>> = {
  "insert-only": "Adds new rows, and rejects those that exist",
  "merge-only": "Fills the gaps in existing rows",
  "update-only": "Overwrites existing rows, except with empty cells",
  "replace-only": "Overwrites existing rows, with empty cells too",
  "insert-and-merge": "Adds new rows, and fills the gaps in the others",
  "insert-and-update": "Adds new rows, and overwrites the others, except with empty cells",
  "insert-and-replace": "Adds new rows, and overwrites the others, with empty cells too",
  "format-specific": "Each table as its format says",
};

const COUNTS = ["inserted", "updated", "deleted", "unchanged", "skipped", "rejected"] as const;

export const isSound = (batch: Batch | undefined) => batch?.outcome === "committed";

interface Props {
  previews: Preview[];
  chosen: Preview | undefined;
  onChoose: (type: string) => void;
}

export function CommitTypes({ previews, chosen, onChoose }: Props) {
  // Only an export that comes back can delete rows.
  const counts = COUNTS.filter((name) => name !== "deleted" || previews.some((it) => it.deleted));
  return (
    <table class="list previews" aria-label="What each commit type would do">
      <thead>
        <tr>
          <th>Commit type</th>
          {counts.map((name) => (
            <th key={name} class="numeric">
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {previews.map((preview) => (
          <tr key={preview.commit_type} aria-current={preview === chosen}>
            <th scope="row">
              <label class="tick">
                <input
                  type="radio"
                  name="type"
                  checked={preview === chosen}
                  onChange={() => onChoose(preview.commit_type)}
                />
                <span>
                  {preview.label} <small>{MEANINGS[preview.commit_type]}</small>
                </span>
              </label>
            </th>
            {isSound(preview) ? (
              counts.map((name) => (
                <td
                  key={name}
                  data-label={name}
                  class={preview[name] ? "numeric" : "numeric muted"}
                >
                  {number(preview[name])}
                </td>
              ))
            ) : (
              <td colSpan={counts.length} class="numeric">
                <span class="badge deleted">
                  {preview.error_count
                    ? count(preview.error_count, "check error")
                    : preview.outcome}
                </span>
              </td>
            )}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
