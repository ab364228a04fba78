/** A dialog that shows a dry run of a write, and then does exactly that or nothing. */

import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { api, send } from "../api/client";
import { useAnswer } from "../api/load";
import { randomKey, write } from "../api/write";
import { ChangedNote, useChange } from "./changed";
import { Dialog, type Fields } from "./Dialog";
import { Loading, Note, ProblemNote } from "./states";

interface Props<T> {
  title: string;
  action: string;
  danger?: boolean;
  method?: "POST" | "DELETE";
  path: string | (string | number)[];
  /** The request's members. The dialog's fields are added to them. */
  request?: object;
  /** The token of what the screen behind the dialog shows, if that is what is being decided. */
  seen?: string;
  preview: (outcome: T) => ComponentChildren;
  /** Whether the outcome is worth confirming. */
  allows?: (outcome: T) => boolean;
  onDone?: (outcome: T) => void;
  children?: ComponentChildren;
}

export function DecisionDialog<T extends { seen?: string | null }>(props: Props<T>) {
  const { method = "POST", path } = props;
  const [opening] = useState(randomKey);
  const [fields, setFields] = useState<Fields>();
  const [isWriting, setWriting] = useState(false);

  function requestWith(more: object): [typeof method, string, object?] {
    const members = { ...props.request, ...more };
    return method === "DELETE" ? [method, api(path, members)] : [method, api(path), members];
  }
  // A message changes no outcome.
  const trial = requestWith({ ...fields, message: undefined, dry_run: true, expect: props.seen });
  const id = JSON.stringify([opening, trial]);
  const latest = useAnswer(fields ? id : null, (signal) =>
    send<T>(trial[0], trial[1], trial[2], { signal }),
  );
  // The write itself changes what a dry run finds.
  const shown = useRef(latest);
  if (!isWriting) shown.current = latest;
  const { data, error } = shown.current;
  const expect = props.seen ?? data?.seen ?? undefined;
  const { hasChanged, accept } = useChange(id, expect);

  async function submit(fields: Fields) {
    setWriting(true);
    try {
      const outcome = await write<T>(...requestWith({ ...fields, expect }));
      props.onDone?.(outcome);
    } catch (error) {
      setWriting(false);
      throw error;
    }
  }

  return (
    <Dialog
      title={props.title}
      action={props.action}
      danger={props.danger}
      disabled={!data || hasChanged || props.allows?.(data) === false}
      onFields={setFields}
      onSubmit={submit}
    >
      {props.children}
      {hasChanged && (
        <ChangedNote onAccept={accept}>
          <b>This has changed since you looked.</b> Below is what it would do now.
        </ChangedNote>
      )}
      <section class="outcome" aria-label="What this will do">
        {error?.isStale ? (
          <Note tone="bad">
            <b>This has changed since you looked.</b> Cancel, and look at it again.
          </Note>
        ) : error ? (
          <ProblemNote error={error} />
        ) : data ? (
          props.preview(data)
        ) : (
          <Loading what="Working out what this will do" />
        )}
      </section>
    </Dialog>
  );
}
