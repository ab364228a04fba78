/** What stands in for content that is absent, on its way, or refused. */

import type { ComponentChildren } from "preact";
import type { Problem } from "../api/client";
import { refresh } from "../api/load";
import { Icon, type IconName } from "./Icon";

export function Empty(props: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <Icon name={props.icon} />
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

export function Loading({ what }: { what: string }) {
  return (
    <div class="empty loading" role="status">
      <span class="spinner" />
      <p>{what}…</p>
    </div>
  );
}

/** Shows what the server puts between backticks as code. */
function Words({ text }: { text: string }) {
  return <>{text.split("`").map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

export function Failure({ error, children }: { error: Problem; children?: ComponentChildren }) {
  const isPassing = error.isUnanswered || error.status === 429 || error.status >= 500;
  const advice = error.status === 403 ? "Ask an administrator for access." : undefined;
  return (
    <div class="empty" role="alert">
      <Icon name={error.status === 403 ? "lock" : "conflicts"} />
      <h2>{error.message}</h2>
      <p>
        <Words text={error.hint ?? advice ?? ""} />
      </p>
      {isPassing || !children ? <button onClick={refresh}>Try again</button> : children}
    </div>
  );
}

const TONES = { good: "check", bad: "conflicts", warn: "conflicts", info: "info" } as const;

export function Note(props: { tone: keyof typeof TONES; children: ComponentChildren }) {
  return (
    <div class={`note ${props.tone}`} role={props.tone === "bad" ? "alert" : undefined}>
      <Icon name={TONES[props.tone]} />
      <div>{props.children}</div>
    </div>
  );
}

export function ProblemNote({ error }: { error: Problem | undefined }) {
  return error ? (
    <Note tone="bad">
      <strong>{error.message}</strong> <Words text={error.hint ?? ""} />
    </Note>
  ) : null;
}
