/** The dialogs that create, alter and delete a version. */

import { api } from "../../api/client";
import type { Deletion, Version } from "../../api/types";
import { write } from "../../api/write";
import { DecisionDialog } from "../../ui/DecisionDialog";
import { Dialog, Field, type Fields } from "../../ui/Dialog";
import { TableTallies } from "../../ui/outcomes";
import { Note } from "../../ui/states";
import { tell } from "../../ui/toasts";
import { VersionOptions } from "../../ui/values";

const SETTINGS = ["owner", "description", "visibility"] as const;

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
  // Only what was edited here is sent, so that it cannot undo what someone else has set since.
  function alter(fields: Fields) {
    const edited = SETTINGS.filter((name) => (fields[name] ?? "") !== version[name]);
    const settings = Object.fromEntries(edited.map((name) => [name, fields[name] ?? ""]));
    return edited.length && write("PATCH", api(["versions", version.name]), settings);
  }
  return (
    <Dialog title={`Settings of ${version.name}`} action="Save" onSubmit={alter}>
      <Field label="Owner">
        <input name="owner" required defaultValue={version.owner} />
      </Field>
      <Details version={version} />
    </Dialog>
  );
}

export function DeleteDialog({ version: { name } }: { version: Version }) {
  const preview = ({ owner, tables, moved_up }: Deletion) => (
    <>
      {tables.length ? (
        <>
          <Note tone="warn">
            Discards the unposted changes in this version of <b>{owner}</b>. This cannot be undone.
          </Note>
          <TableTallies tables={tables} />
          <label class="tick">
            <input type="checkbox" required /> Discard them
          </label>
        </>
      ) : (
        <p>
          It belongs to <b>{owner}</b>, and has no unposted changes.
        </p>
      )}
      {moved_up.length > 0 && <p>Its children move up to its parent: {moved_up.join(", ")}.</p>}
    </>
  );
  return (
    <DecisionDialog
      title={`Delete ${name}?`}
      action="Delete"
      danger
      method="DELETE"
      path={["versions", name]}
      request={{ force: true }}
      preview={preview}
      onDone={() => tell(`Deleted ${name}.`)}
    />
  );
}
