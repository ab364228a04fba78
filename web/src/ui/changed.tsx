/** Telling the user that something has changed in front of them, before they decide on it. */

import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { Note } from "./states";

/** Whether a token differs from the one that was first shown for a subject, or last accepted. */
export function useChange(subject: string, token: string | undefined) {
  const accepted = useRef<{ subject: string; token: string | undefined }>(undefined);
  const [, redraw] = useState({});
  if (accepted.current?.subject !== subject || accepted.current.token === undefined)
    accepted.current = { subject, token };
  return {
    hasChanged: token !== undefined && token !== accepted.current.token,
    accept: () => {
      accepted.current = { subject, token };
      redraw({});
    },
  };
}

/** Its owner keeps its own buttons off until this one is pressed. */
export function ChangedNote(props: { onAccept: () => void; children: ComponentChildren }) {
  return (
    <div class="changed-note" role="alert">
      <Note tone="warn">{props.children}</Note>
      <button type="button" onClick={props.onAccept}>
        Continue
      </button>
    </div>
  );
}
