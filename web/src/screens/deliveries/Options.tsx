/** The options of a load. Their names are parameters of its route. */

import { useEffect, useRef } from "preact/hooks";
import { api } from "../../api/client";
import { useLoad } from "../../api/load";
import type { Batch, Formats, Option, Tables } from "../../api/types";
import { Field, type Fields, fieldsOf } from "../../ui/Dialog";

/** A text with an example, or a choice whose first entry is the default. */
type Control = { label: string } & ({ example: string } | { choices: Record<string, string> });

const MORE: Record<string, Control> = {
  key: { label: "Key of a new table", example: "Columns, with commas" },
  xy: { label: "Coordinate columns", example: "X,Y" },
  crs: { label: "CRS", example: "EPSG:4326" },
  date_order: {
    label: "Dates such as 03/04",
    choices: { "": "Detect", dmy: "Day first", mdy: "Month first" },
  },
  encoding: { label: "Encoding", example: "UTF-8" },
  header_row: { label: "Header row", example: "Detect" },
  range: { label: "Cells of the sheet", example: "A3:H90" },
  footer: { label: "Last rows that are not data", example: "0" },
  exact_keys: {
    label: "Keys that differ only in case",
    choices: { "": "Are errors", true: "Are other rows" },
  },
  accept_loss: {
    label: "Values that cannot be held",
    choices: { "": "Stop the load", true: "Accept their loss" },
  },
  favor: {
    label: "Edits that clash with later work",
    choices: { "": "Stop the load", edit: "Keep the file’s", target: "Keep the later work" },
  },
  copy: {
    label: "An export that came back before",
    choices: { "": "Detect", same: "Is the same file, edited further", other: "Is another copy" },
  },
};

interface Props {
  version: string | undefined;
  /** A preview, which says what was detected. */
  detected: Batch | undefined;
  /** What the server has offered as a way on. */
  offered: Option[];
  onChange: (options: Fields) => void;
}

export function Options({ version, detected, offered, onChange }: Props) {
  const formats = useLoad<Formats>(api("formats")).data?.formats ?? [];
  const tables = useLoad<Tables>(api("tables", { at: version })).data?.tables ?? [];
  const detect = (found: string | null | undefined) => (found ? `Detected: ${found}` : "Detect");
  const isOffered = (name: string) => offered.some((option) => option.name === name);
  const mark = (name: string) => (isOffered(name) ? "offered" : undefined);
  const more = useRef<HTMLDetailsElement>(null);
  const needsMore = Object.keys(MORE).some(isOffered);
  useEffect(() => {
    if (needsMore && more.current) more.current.open = true;
  }, [needsMore]);
  return (
    <form
      onChange={(event) => onChange(fieldsOf(event.currentTarget))}
      onSubmit={(event) => event.preventDefault()}
    >
      <Field label="Format">
        <select name="format" class={mark("format")}>
          <option value="">{detect(detected?.format)}</option>
          {formats.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </Field>
      <Field label="Table">
        <input
          name="table"
          list="tables"
          class={mark("table")}
          placeholder={detect(detected?.tables.map(({ table }) => table).join(", "))}
        />
      </Field>
      <datalist id="tables">
        {tables.map(({ name }) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <Field label="Facility">
        <input name="facility" class={mark("facility")} placeholder={detect(detected?.facility)} />
      </Field>
      <details ref={more}>
        <summary>More options</summary>
        <div class="options">
          {Object.entries(MORE).map(([name, control]) => (
            <Field key={name} label={control.label}>
              {"example" in control ? (
                <input name={name} class={mark(name)} placeholder={control.example} />
              ) : (
                <select name={name} class={mark(name)}>
                  {Object.entries(control.choices).map(([value, words]) => (
                    <option key={value} value={value}>
                      {words}
                    </option>
                  ))}
                </select>
              )}
            </Field>
          ))}
        </div>
      </details>
    </form>
  );
}
