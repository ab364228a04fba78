import type { Reverted } from "../../api/types";
import { count, countsInWords } from "../../format";
import { DecisionDialog } from "../../ui/DecisionDialog";
import { Field } from "../../ui/Dialog";
import { Writes } from "../../ui/outcomes";
import { Note } from "../../ui/states";
import { tell } from "../../ui/toasts";

/** The rows that a revert does not simply take back. */
function exceptions({ favored, left }: Reverted): string {
  return [
    favored && `${count(favored, "row")} edited since: decided as you chose.`,
    left && `${count(left, "row")} of later batches: left as they are.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function RevertDialog({ batch, name }: { batch: number; name: string }) {
  return (
    <DecisionDialog<Reverted>
      title={`Revert batch ${batch}?`}
      action="Revert"
      danger
      path={["batches", batch, "revert"]}
      allows={(outcome) => !outcome.conflicts && outcome.tables.length > 0}
      preview={(outcome) => (
        <>
          <Writes outcome={outcome} />
          {exceptions(outcome) && <Note tone="warn">{exceptions(outcome)}</Note>}
        </>
      )}
      onDone={(outcome) =>
        tell(
          `Reverted batch ${batch} in ${outcome.version}: ${countsInWords(outcome)}. ${exceptions(outcome)}`,
        )
      }
    >
      <p>
        Undoes what <b>{name}</b> changed, as a new state in the highest version that it has been
        posted to.
      </p>
      <Field label="What counts as later work">
        <select name="by">
          <option value="object">Any edit of one of its rows</option>
          <option value="attribute">Only an edit of a cell that it changed</option>
        </select>
      </Field>
      <Field label="Where there is later work">
        <select name="favor">
          <option value="">Stop, and change nothing</option>
          <option value="target">Keep the later work</option>
          <option value="edit">Undo the batch anyway</option>
        </select>
      </Field>
    </DecisionDialog>
  );
}
