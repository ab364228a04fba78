/** A package on its way in: checked, previewed, and committed or cancelled. */

import { useEffect, useRef, useState } from "preact/hooks";
import { change, useAddress } from "../../address";
import { api, Problem, send } from "../../api/client";
import { named, useVersions } from "../../api/load";
import type { Batch, Previews } from "../../api/types";
import { write } from "../../api/write";
import { count, countsInWords } from "../../format";
import { createStore } from "../../store";
import { ChangedNote, useChange } from "../../ui/changed";
import { Field, type Fields } from "../../ui/Dialog";
import { Loading, Note, ProblemNote } from "../../ui/states";
import { tell, useAction } from "../../ui/toasts";
import { VersionOptions } from "../../ui/values";
import { CommitTypes, isSound } from "./CommitTypes";
import { Options } from "./Options";
import { Report } from "./Report";

/** A preview sends the whole file, so it is made again only when asked for. */
function usePreviews(url: string | null, file: File) {
  const [round, setRound] = useState(0);
  const [answer, setAnswer] = useState<{ id: string; data?: Previews; error?: Problem }>();
  const id = `${round} ${url}`;
  useEffect(() => {
    if (url === null) return;
    const asking = new AbortController();
    send<Previews>("POST", url, file, { signal: asking.signal }).then(
      (data) => setAnswer({ id, data }),
      (error) => asking.signal.aborted || setAnswer({ id, error: Problem.of(error) }),
    );
    return () => asking.abort();
  }, [id, url, file]);
  const { data, error } = answer?.id === id ? answer : {};
  return { id, data, error, again: () => setRound(round + 1) };
}

/** The answer to the last commit, which lists more errors and rejected rows than its batch keeps. */
export const lastCommit = createStore<Batch | undefined>(undefined);

function report(batch: Batch) {
  lastCommit.set(batch);
  const rejected = batch.rejected ? `, ${count(batch.rejected, "row")} rejected` : "";
  const done = `Committed batch ${batch.batch} to ${batch.version}: ${countsInWords(batch)}${rejected}.`;
  const refused = `Batch ${batch.batch} was ${batch.outcome}; nothing changed.`;
  tell(isSound(batch) ? done : new Problem(409, refused, "Its report says why."));
  change({ batch: batch.batch });
}

export function Package({ file, onDone }: { file: File; onDone: () => void }) {
  const { params } = useAddress();
  const all = useVersions().data;
  const editable = all?.filter(({ may_edit }) => may_edit) ?? [];
  // Once a version is on the screen, only the user puts another in its place.
  const suggested = useRef<string>(undefined);
  suggested.current ??= editable[0]?.name;
  const version = named(editable, params.version ?? suggested.current);
  const name = version?.name ?? params.version ?? suggested.current;
  const [options, setOptions] = useState<Fields>({});
  const [type, setType] = useState<string>();
  const [wasRefused, setRefused] = useState(false);

  const load = { name: file.name, version: name, ...options };
  const previews = usePreviews(version ? api(["packages", "preview"], load) : null, file);
  const { data, error } = previews;
  const isBehind = useChange(previews.id, version && String(version.head)).hasChanged;
  const { busy, run } = useAction((problem) => {
    if (!problem.isStale) return tell(problem);
    setRefused(true);
    previews.again();
  });

  const chosen =
    data?.previews.find(({ commit_type }) => commit_type === (type ?? data.default)) ??
    data?.previews[0];
  // The server cuts a list of errors that it has already sent for another type.
  const fullest = data?.previews.find(
    (other) =>
      other.error_count === chosen?.error_count &&
      JSON.stringify(other.errors.slice(0, 100)) === JSON.stringify(chosen.errors.slice(0, 100)),
  );

  async function commit() {
    const decision = { ...load, commit_type: chosen?.commit_type, expect: chosen?.seen };
    report(await write<Batch>("POST", api("packages", decision), file));
    onDone();
  }

  return (
    <>
      <div class="options">
        <Field label="Into version">
          <select value={name} onChange={(event) => change({ version: event.currentTarget.value })}>
            {!version && <option disabled>{name}</option>}
            <VersionOptions versions={editable} />
          </select>
        </Field>
        <Options
          version={version?.name}
          detected={chosen}
          offered={error?.options ?? chosen?.options ?? []}
          onChange={setOptions}
        />
      </div>
      <ProblemNote error={error} />
      {all && !version && (
        <Note tone="warn">
          {!name
            ? "There is no version that you may edit. Create one under Versions."
            : named(all, name)
              ? `You may not edit ${name}. Choose another version.`
              : `There is no version ${name}. Choose another.`}
        </Note>
      )}
      {version && !data && !error && <Loading what="Checking the package" />}
      {data && wasRefused && (
        <ChangedNote onAccept={() => setRefused(false)}>
          <b>Nothing was committed, because {name} had changed since the preview.</b> This is a new
          one.
        </ChangedNote>
      )}
      {((data && isBehind && !busy && !wasRefused) || error?.isUnanswered) && (
        <Note tone="info">
          {data && `${name} has been edited since this preview. `}
          <button class="link" onClick={previews.again}>
            Check again
          </button>
        </Note>
      )}
      {data?.previews.some(isSound) && (
        <CommitTypes previews={data.previews} chosen={chosen} onChoose={setType} />
      )}
      {chosen && <Report batch={{ ...chosen, errors: (fullest ?? chosen).errors }} />}
      <div class="actions">
        <button disabled={busy} onClick={onDone}>
          Cancel
        </button>
        <button
          class="primary"
          disabled={busy || wasRefused || !isSound(chosen)}
          onClick={() => run(commit)}
        >
          {busy && <span class="spinner" />} Commit to {name}
        </button>
      </div>
    </>
  );
}
