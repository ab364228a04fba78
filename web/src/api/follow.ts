/** Following other people's changes, by polling answers that are cheap to give. */

import { useEffect, useState } from "preact/hooks";
import { get, Problem } from "./client";
import { isLoading, refresh } from "./load";

const INTERVAL_MS = 2000;
const TIMEOUT_MS = 15_000;

/**
 * Refreshes the screen whenever the answer at an address changes, and says whether the server
 * answers at all. The first answer counts as a change, since the screen was read before it.
 */
export function useFollowing(url: string | null): boolean {
  const [isConnected, setConnected] = useState(true);
  useEffect(() => {
    if (url === null) return;
    let last: string | undefined;
    let isPolling = false;
    const timer = setInterval(() => {
      // A refresh starts every request again, so a slow one would never end on a busy database.
      if (document.hidden || isPolling || isLoading()) return;
      isPolling = true;
      void get(url, AbortSignal.timeout(TIMEOUT_MS))
        .catch((error) => Problem.of(error))
        .then((answer) => {
          isPolling = false;
          const isAnswered = !(answer instanceof Problem && answer.isUnanswered);
          const text = JSON.stringify(answer);
          setConnected(isAnswered);
          if (isAnswered && text !== last) refresh();
          last = text;
        });
    }, INTERVAL_MS);
    return () => clearInterval(timer);
  }, [url]);
  return isConnected;
}
