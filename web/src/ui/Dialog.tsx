import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Problem } from "../api/client";
import { createStore } from "../store";
import { ProblemNote } from "./states";
import { useAction } from "./toasts";

const shown = createStore<VNode | null>(null);

/** Opens a dialog, in place of any that is open. */
export const ask = shown.set;

export function Dialogs() {
  return shown.use();
}

/** A form's values by name. One that is empty or unticked is absent. */
export type Fields = Partial<Record<string, string>>;

export function fieldsOf(form: HTMLFormElement): Fields {
  const entries = [...new FormData(form)];
  return Object.fromEntries(
    entries.flatMap(([name, value]) =>
      typeof value === "string" && value.trim() ? [[name, value.trim()]] : [],
    ),
  );
}

interface Props {
  title: string;
  /** The words on the button that confirms. */
  action: string;
  danger?: boolean;
  disabled?: boolean;
  /** Gets the fields when the dialog opens, and whenever one changes. */
  onFields?: (fields: Fields) => void;
  /** The dialog closes when this succeeds, and shows the reason when it fails. */
  onSubmit: (fields: Fields) => unknown;
  children: ComponentChildren;
}

/** Drops the second click of a double click, which would land on what the first one brought up. */
export function ignoreDoubleClick(event: MouseEvent) {
  if (event.detail < 2 || !(event.target as Element).closest("button, .option")) return;
  event.preventDefault();
  event.stopPropagation();
}

export function Dialog({ title, action, danger, disabled, onFields, onSubmit, children }: Props) {
  const form = useRef<HTMLFormElement>(null);
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const [error, setError] = useState<Problem>();
  const { busy, run } = useAction(setError);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  useLayoutEffect(() => {
    if (form.current) onFields?.(fieldsOf(form.current));
  }, [onFields]);
  return (
    <dialog
      ref={dialog}
      aria-labelledby={heading}
      onClose={() => ask(null)}
      onCancel={(event) => busy && event.preventDefault()}
    >
      <form
        ref={form}
        onClickCapture={ignoreDoubleClick}
        onChange={(event) => onFields?.(fieldsOf(event.currentTarget))}
        onSubmit={(event) => {
          event.preventDefault();
          const fields = fieldsOf(event.currentTarget);
          setError(undefined);
          run(async () => {
            await onSubmit(fields);
            dialog.current?.close();
          });
        }}
      >
        <h2 id={heading}>{title}</h2>
        {children}
        {/* A decision that is stale says so itself, with what it would do now. */}
        {!error?.isStale && <ProblemNote error={error} />}
        <div class="actions">
          <button type="button" disabled={busy} onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button class={danger ? "danger" : "primary"} disabled={busy || disabled}>
            {busy && <span class="spinner" />}
            {action}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function Field(props: { label: string; help?: string; children: ComponentChildren }) {
  return (
    <label class="field">
      <span>{props.label}</span>
      {props.children}
      {props.help && <small>{props.help}</small>}
    </label>
  );
}

export function Tick(props: { name: string; required?: boolean; children: ComponentChildren }) {
  return (
    <label class="tick">
      <input type="checkbox" name={props.name} value="true" required={props.required} />
      <span>{props.children}</span>
    </label>
  );
}
