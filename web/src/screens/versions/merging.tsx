/** The dialogs that reconcile and post. Several screens open them. */

import { go } from "../../address";
import { Problem } from "../../api/client";
import type { Outcome, Reconciled, Selection, Version } from "../../api/types";
import { count, countsInWords } from "../../format";
import { DecisionDialog } from "../../ui/DecisionDialog";
import { Field } from "../../ui/Dialog";
import { Writes } from "../../ui/outcomes";
import { Note } from "../../ui/states";
import { tell } from "../../ui/toasts";
import { Tally } from "../../ui/values";

/** Reports a reconcile or post. One that met conflicts leads on to them. */
function report(version: Version, outcome: Outcome, done: string) {
  if (outcome.conflicts) {
    const stopped = `Stopped by ${count(outcome.conflicts, "conflict")}; nothing changed.`;
    tell(new Problem(409, stopped, "Resolve them here, and try again."));
    return go("conflicts", { version: version.name });
  }
  const renumbered = outcome.renumbered?.length;
  tell(
    `${done}: ${countsInWords(outcome)}.${renumbered ? ` Renumbered ${count(renumbered, "row")}.` : ""}`,
  );
}

function Merging() {
  return (
    <>
      <Field label="What counts as a conflict">
        <select name="by">
          <option value="attribute">Both sides changed the same cell</option>
          <option value="object">Both sides changed the same row</option>
        </select>
      </Field>
      <Field label="On a conflict">
        <select name="favor">
          <option value="">Stop, and let me decide</option>
          <option value="edit">Keep the version’s edit</option>
          <option value="target">Keep the parent’s</option>
        </select>
      </Field>
    </>
  );
}

/** The versions in which keeping one side decides conflicts unseen, with how many. */
const favoredIn = (outcomes: Outcome[]) =>
  outcomes
    .flatMap(({ version, favored }) =>
      favored ? `${version} (${count(favored, "conflict")})` : [],
    )
    .join(", ");

function LostEdits({ outcomes }: { outcomes: Outcome[] }) {
  const versions = favoredIn(outcomes);
  return versions ? (
    <Note tone="warn">
      <b>Edits will be lost.</b> The side that is not kept is overwritten in {versions}.
    </Note>
  ) : null;
}

/** Without `asks`, it reconciles as the conflicts have been resolved. */
export function ReconcileDialog({ version, asks }: { version: Version; asks?: boolean }) {
  const { name, parent } = version;
  return (
    <DecisionDialog<Outcome>
      title={`Reconcile ${name}`}
      action="Reconcile"
      path={["versions", name, "reconcile"]}
      preview={(outcome) => (
        <>
          <LostEdits outcomes={[outcome]} />
          <Writes outcome={outcome} />
        </>
      )}
      onDone={(outcome) => report(version, outcome, `Reconciled ${name} with ${parent}`)}
    >
      <p>
        Brings the changes of its parent into <b>{name}</b>.
      </p>
      {asks && <Merging />}
    </DecisionDialog>
  );
}

export function ReconcileAllDialog() {
  const outcomesOf = (all: Reconciled) => all.versions.flatMap((it) => ("error" in it ? [] : it));
  const preview = (all: Reconciled) => (
    <>
      <LostEdits outcomes={outcomesOf(all)} />
      <dl class="attributes">
        {all.versions.map((it) => (
          <div key={it.version}>
            <dt>{it.version}</dt>
            <dd>
              {"error" in it ? (
                it.error.message
              ) : it.conflicts ? (
                `Left as it is: ${count(it.conflicts, "conflict")}`
              ) : (
                <Tally of={it} />
              )}
            </dd>
          </div>
        ))}
      </dl>
    </>
  );
  function done(all: Reconciled) {
    const { conflicted, versions } = all;
    const troubles = versions.flatMap((it) =>
      "error" in it ? `${it.version}: ${it.error.message}.` : [],
    );
    const reconciled = versions.length - conflicted.length - troubles.length;
    const lost = favoredIn(outcomesOf(all));
    if (conflicted.length) troubles.unshift(`Conflicts stopped ${conflicted.join(", ")}.`);
    if (lost) troubles.unshift(`Edits were lost in ${lost}.`);
    const news = `Reconciled ${count(reconciled, "version")}.`;
    tell(troubles.length ? new Problem(409, news, troubles.join(" ")) : news);
  }
  return (
    <DecisionDialog
      title="Reconcile all versions"
      action="Reconcile all"
      path="reconcile"
      preview={preview}
      onDone={done}
    >
      <p>
        Reconciles every version that you may edit, other people’s too. Parents go first, and a
        child also gets what its parent gains.
      </p>
      <Merging />
    </DecisionDialog>
  );
}

interface PostProps {
  version: Version;
  /** The token of the review. */
  seen: string;
  selection: Selection | undefined;
  onPosted: () => void;
}

export function PostDialog({ version, seen, selection, onPosted }: PostProps) {
  return (
    <DecisionDialog<Outcome>
      title={`Post ${version.name} to ${version.parent}`}
      action="Post"
      path={["versions", version.name, "post"]}
      request={{ selection }}
      seen={seen}
      preview={(outcome) => <Writes outcome={outcome} />}
      allows={(outcome) => !outcome.violations}
      onDone={(outcome) => {
        report(version, outcome, `Posted ${version.name} to ${outcome.version}`);
        if (!outcome.conflicts) onPosted();
      }}
    >
      <p>
        Reconciles, and then writes {selection ? "the ticked changes" : "what you have reviewed"} as
        one state. {selection && `The others stay in ${version.name}.`}
      </p>
      <Field label="Message" help="Optional. It goes in the history.">
        <input name="message" />
      </Field>
    </DecisionDialog>
  );
}
