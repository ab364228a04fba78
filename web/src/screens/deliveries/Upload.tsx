/** A package on its way in: dropped, checked, previewed, and committed or cancelled. */

import { useEffect, useState } from "preact/hooks";
import { change, useAddress } from "../../address";
import { api, Problem, send } from "../../api/client";
import { named, useLoad, useVersions, write } from "../../api/load";
import type { Batch, Tables } from "../../api/types";
import { bytes, count, countsInWords, number } from "../../format";
import { Field, type Fields, fieldsOf } from "../../ui/Dialog";
import { Icon } from "../../ui/Icon";
import { Loading, Note, ProblemNote } from "../../ui/states";
import { tell, useAction } from "../../ui/toasts";
import { VersionOptions } from "../../ui/values";
import { Report } from "./Report";
import { zip, ZIP_LIMIT } from "./zip";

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

const COUNTS = ["inserted", "updated", "skipped", "rejected"] as const;

interface Previews {
  default: string;
  previews: (Batch & { label: string })[];
}

export function Upload() {
  const [taken, setTaken] = useState<File>();
  const [isOver, setOver] = useState(false);

  function take(list: FileList | null | undefined) {
    const files = [...(list ?? [])];
    const size = files.reduce((size, file) => size + file.size, 0);
    const refuse = (reason: string) =>
      tell(new Problem(400, reason, "Put the package in a zip, and drop that."));
    if (files.length < 2) setTaken(files[0] ?? taken);
    else if (size > ZIP_LIMIT.bytes || files.length > ZIP_LIMIT.files)
      refuse("That is too much to pack here.");
    else
      zip(files, `${files.length} files.zip`).then(setTaken, () =>
        refuse("One of the files cannot be read."),
      );
  }
  const chooser = (label: string) => (
    <label class="button">
      {label}
      <input
        type="file"
        multiple
        class="unseen"
        onChange={({ currentTarget }) => {
          take(currentTarget.files);
          currentTarget.value = "";
        }}
      />
    </label>
  );

  return (
    <section
      class={`card upload ${taken ? "" : "drop"} ${isOver ? "over" : ""}`}
      aria-label="New delivery"
      onDragOver={(event) => (event.preventDefault(), setOver(true))}
      onDragLeave={() => setOver(false)}
      onDrop={(event) => (event.preventDefault(), setOver(false), take(event.dataTransfer?.files))}
    >
      {taken ? (
        <>
          <div class="heading">
            <h2>
              {taken.name} <small>{bytes(taken.size)}</small>
            </h2>
            {chooser("Choose another file")}
          </div>
          <Package file={taken} onDone={() => setTaken(undefined)} />
        </>
      ) : (
        <>
          <Icon name="upload" />
          <h2>Drop a package here</h2>
          <p class="muted">A zip, a workbook or loose files. Nothing changes until you commit.</p>
          {chooser("Choose a file")}
        </>
      )}
    </section>
  );
}

function Package({ file, onDone }: { file: File; onDone: () => void }) {
  const { params } = useAddress();
  const versions = useVersions().data?.filter(({ may_edit }) => may_edit) ?? [];
  const version = (named(versions, params.version) ?? versions[0])?.name;
  const formats = useLoad<{ formats: { name: string }[] }>(api("formats")).data?.formats ?? [];
  const tables = useLoad<Tables>(api("tables", { at: version })).data?.tables ?? [];
  const [options, setOptions] = useState<Fields>({});
  const [type, setType] = useState<string>();
  const [answer, setAnswer] = useState<{
    url: string;
    file: File;
    data?: Previews;
    error?: Problem;
  }>();
  const { busy, run } = useAction();

  const load = { name: file.name, version, ...options };
  const url = api(["packages", "preview"], load);
  useEffect(() => {
    if (!version) return;
    const asking = new AbortController();
    send<Previews>("POST", url, file, asking.signal).then(
      (data) => setAnswer({ url, file, data }),
      (error) => asking.signal.aborted || setAnswer({ url, file, error: Problem.of(error) }),
    );
    return () => asking.abort();
  }, [url, file, version]);

  const { data, error } = answer?.url === url && answer.file === file ? answer : {};
  const chosen =
    data?.previews.find(({ commit_type }) => commit_type === (type ?? data.default)) ??
    data?.previews[0];
  const isSound = (batch: Batch | undefined) => batch?.outcome === "committed";
  // The server cuts a list of errors that it has already sent for another type.
  const fullest = data?.previews.find(
    (other) =>
      other.error_count === chosen?.error_count &&
      JSON.stringify(other.errors.slice(0, 100)) === JSON.stringify(chosen.errors.slice(0, 100)),
  );

  async function commit() {
    const batch = await write<Batch>(
      "POST",
      api("packages", { ...load, commit_type: chosen?.commit_type }),
      file,
    );
    const rejected = batch.rejected ? `, ${count(batch.rejected, "row")} rejected` : "";
    if (isSound(batch))
      tell(
        `Committed batch ${batch.batch} to ${batch.version}: ${countsInWords(batch)}${rejected}.`,
      );
    else
      tell(
        new Problem(
          409,
          `Batch ${batch.batch} was ${batch.outcome}; nothing changed.`,
          "Its report says why.",
        ),
      );
    change({ batch: batch.batch });
    onDone();
  }

  return (
    <>
      <div class="options">
        <Field label="Into version">
          <select
            value={version}
            onChange={(event) => change({ version: event.currentTarget.value })}
          >
            <VersionOptions versions={versions} />
          </select>
        </Field>
        <form
          onChange={(event) => setOptions(fieldsOf(event.currentTarget))}
          onSubmit={(event) => event.preventDefault()}
        >
          <Field label="Format">
            <select name="format">
              <option value="">Detect</option>
              {formats.map(({ name }) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          </Field>
          <Field label="Table">
            <input name="table" list="tables" placeholder="Detect" />
          </Field>
          <datalist id="tables">
            {tables.map(({ name }) => (
              <option key={name} value={name} />
            ))}
          </datalist>
          <Field label="Facility">
            <input name="facility" placeholder="Detect" />
          </Field>
          <details>
            <summary>More options</summary>
            <div class="options">
              <Field label="Key of a new table">
                <input name="key" placeholder="Columns, with commas" />
              </Field>
              <Field label="Coordinate columns">
                <input name="xy" placeholder="X,Y" />
              </Field>
              <Field label="CRS">
                <input name="crs" placeholder="EPSG:4326" />
              </Field>
              <Field label="Dates such as 03/04">
                <select name="date_order">
                  <option value="">Detect</option>
                  <option value="dmy">Day first</option>
                  <option value="mdy">Month first</option>
                </select>
              </Field>
            </div>
          </details>
        </form>
      </div>
      <ProblemNote error={error} />
      {!version && (
        <Note tone="warn">There is no version that you may edit. Create one under Versions.</Note>
      )}
      {version && !data && !error && <Loading what="Checking the package" />}
      {data?.previews.some(isSound) && (
        <table class="list previews" aria-label="What each commit type would do">
          <thead>
            <tr>
              <th>Commit type</th>
              {COUNTS.map((name) => (
                <th key={name} class="numeric">
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {data.previews.map((preview) => (
              <tr key={preview.commit_type} aria-current={preview === chosen}>
                <th scope="row">
                  <label class="tick">
                    <input
                      type="radio"
                      name="type"
                      checked={preview === chosen}
                      onChange={() => setType(preview.commit_type)}
                    />
                    <span>
                      {preview.label} <small>{MEANINGS[preview.commit_type]}</small>
                    </span>
                  </label>
                </th>
                {isSound(preview) ? (
                  COUNTS.map((name) => (
                    <td
                      key={name}
                      data-label={name}
                      class={preview[name] ? "numeric" : "numeric muted"}
                    >
                      {number(preview[name])}
                    </td>
                  ))
                ) : (
                  <td colSpan={COUNTS.length} class="numeric">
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
      )}
      {chosen && <Report batch={{ ...chosen, errors: (fullest ?? chosen).errors }} />}
      <div class="actions">
        <button disabled={busy} onClick={onDone}>
          Cancel
        </button>
        <button class="primary" disabled={busy || !isSound(chosen)} onClick={() => run(commit)}>
          {busy && <span class="spinner" />} Commit to {version}
        </button>
      </div>
    </>
  );
}
