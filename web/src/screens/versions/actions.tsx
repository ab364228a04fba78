/** The dialogs that change versions. Several screens open them. */

import { go } from "../../address";
import { api, Problem } from "../../api/client";
import { write } from "../../api/load";
import type { Outcome, Selection, Version, VersionStatus } from "../../api/types";
import { count, countsInWords, sum } from "../../format";
import { Dialog, Field, type Fields, Tick } from "../../ui/Dialog";
import { Note } from "../../ui/states";
import { tell } from "../../ui/toasts";
import { VersionOptions } from "../../ui/values";

function Details({ version }: { version?: Version }) {
  return (
    <>
      <Field label="Description">
        <input name="description" defaultValue={version?.description} />
      </Field>
      <Field label="Access">
        <select name="visibility">
          {Object.entries({
            public: "Public: every editor may edit it",
            protected: "Protected: others may only read it",
            private: "Private: others do not see it",
          }).map(([value, label]) => (
            <option key={value} value={value} selected={value === version?.visibility}>
              {label}
            </option>
          ))}
        </select>
      </Field>
    </>
  );
}

export function CreateDialog({ versions }: { versions: Version[] }) {
  return (
    <Dialog
      title="New version"
      action="Create"
      onSubmit={(fields) =>
        write("POST", api("versions"), fields).then(() => tell(`Created ${fields.name}.`))
      }
    >
      <Field label="Name">
        <input name="name" required spellcheck={false} />
      </Field>
      <Field label="Parent">
        <select name="from">
          <VersionOptions versions={versions} />
        </select>
      </Field>
      <Details />
    </Dialog>
  );
}

export function AlterDialog({ version }: { version: Version }) {
  const alter = (fields: Fields) =>
    write("PATCH", api(["versions", version.name]), { description: "", ...fields });
  return (
    <Dialog title={`Settings of ${version.name}`} action="Save" onSubmit={alter}>
      <Field label="Owner">
        <input name="owner" required defaultValue={version.owner} />
      </Field>
      <Details version={version} />
    </Dialog>
  );
}

export function DeleteDialog({ version: { name, ahead } }: { version: VersionStatus }) {
  const unposted = sum(ahead) + ahead.schema_changes;
  return (
    <Dialog
      title={`Delete ${name}?`}
      action="Delete"
      danger
      onSubmit={({ force }) =>
        write("DELETE", api(["versions", name], { force })).then(() => tell(`Deleted ${name}.`))
      }
    >
      {unposted ? (
        <Tick name="force" required>
          Discard its {count(unposted, "unposted change")}. This cannot be undone.
        </Tick>
      ) : (
        <p>It has no unposted changes.</p>
      )}
    </Dialog>
  );
}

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

export async function reconcile(version: Version, merging: Fields = {}) {
  const outcome = await write<Outcome>(
    "POST",
    api(["versions", version.name, "reconcile"]),
    merging,
  );
  report(version, outcome, `Reconciled ${version.name} with ${version.parent}`);
}

export function ReconcileDialog({ version }: { version: Version }) {
  return (
    <Dialog
      title={`Reconcile ${version.name}`}
      action="Reconcile"
      onSubmit={(merging) => reconcile(version, merging)}
    >
      <p>
        Brings the changes of <b>{version.parent}</b> into <b>{version.name}</b>.
      </p>
      <Merging />
    </Dialog>
  );
}

export function ReconcileAllDialog() {
  async function submit(merging: Fields) {
    type All = {
      conflicted: string[];
      versions: { version: string; error?: { detail: string } }[];
    };
    const { conflicted, versions } = await write<All>("POST", api("reconcile"), merging);
    const failures = versions.flatMap(({ version, error }) =>
      error ? `${version}: ${error.detail}.` : [],
    );
    const done = `Reconciled ${count(versions.length - conflicted.length - failures.length, "version")}.`;
    if (conflicted.length) failures.unshift(`Conflicts stopped ${conflicted.join(", ")}.`);
    tell(failures.length ? new Problem(409, done, failures.join(" ")) : done);
  }
  return (
    <Dialog title="Reconcile all versions" action="Reconcile all" onSubmit={submit}>
      <p>Parents go first. A version with conflicts is left as it is, and the others carry on.</p>
      <Merging />
    </Dialog>
  );
}

interface PostProps {
  version: Version;
  /** The state of the version that the user has been looking at. */
  seen: number;
  /** What will be posted, in words. */
  what: string;
  selection?: Selection | undefined;
  onPosted?: () => void;
}

export function PostDialog({ version, seen, what, selection, onPosted }: PostProps) {
  async function submit({ message }: Fields) {
    const url = api(["versions", version.name, "post"]);
    const outcome = await write<Outcome>("POST", url, { message, selection, expect: seen }).catch(
      (error) => {
        if (Problem.of(error).status !== 412) throw error;
        const changed = `${version.name} has changed since you looked.`;
        throw new Problem(412, changed, "Cancel, and review it again.");
      },
    );
    report(version, outcome, `Posted ${version.name} to ${version.parent}`);
    if (!outcome.conflicts) onPosted?.();
  }
  return (
    <Dialog title={`Post ${version.name} to ${version.parent}`} action="Post" onSubmit={submit}>
      <p>
        Reconciles, and then writes <b>{what}</b> to {version.parent} as one state.
      </p>
      {selection && <Note tone="info">The other changes stay in {version.name}.</Note>}
      <Field label="Message" help="Optional. It goes in the history.">
        <input name="message" />
      </Field>
    </Dialog>
  );
}
