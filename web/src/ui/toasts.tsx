import { useState } from "preact/hooks";
import { Problem } from "../api/client";
import { createStore } from "../store";
import { IconButton } from "./Icon";
import { Note, ProblemNote } from "./states";

const latest = createStore<{ news: string | Problem } | null>(null);

/** Tells how an action ended. Good news fades; a problem stays until it is dismissed. */
export function tell(news: string | Problem) {
  const toast = { news };
  latest.set(toast);
  if (typeof news === "string") setTimeout(() => latest.get() === toast && latest.set(null), 7000);
}

export function Toasts() {
  const news = latest.use()?.news;
  return (
    <div class="toasts" role="status">
      {news && (
        <div class="toast">
          {typeof news === "string" ? (
            <Note tone="good">{news}</Note>
          ) : (
            <ProblemNote error={news} />
          )}
          <IconButton icon="close" label="Dismiss" onClick={() => latest.set(null)} />
        </div>
      )}
    </div>
  );
}

/** Runs a button's work, and reports a failure. */
export function useAction(onError: (error: Problem) => void = tell) {
  const [busy, setBusy] = useState(false);
  function run(work: () => Promise<unknown>) {
    setBusy(true);
    work()
      .catch((error) => onError(Problem.of(error)))
      .finally(() => setBusy(false));
  }
  return { busy, run };
}
