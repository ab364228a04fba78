/** Changes to the database. Each takes effect once, however often it has to be sent. */

import { type Method, Problem, send } from "./client";
import { refresh } from "./load";

const PAUSES_MS = [250, 1000, 3000];

/** The last write, if its answer never came. Trying it again by hand repeats its key too. */
let unanswered: { request: string; key: string } | undefined;

/** `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Changes the database, and then shows it anew. */
export async function write<T>(method: Method, url: string, body?: object): Promise<T> {
  const request = JSON.stringify([method, url, body]);
  const key = unanswered?.request === request ? unanswered.key : randomKey();
  unanswered = undefined;
  try {
    for (const pause of [0, ...PAUSES_MS]) {
      if (pause) await new Promise((resume) => setTimeout(resume, pause));
      try {
        return await send<T>(method, url, body, { headers: { "Idempotency-Key": key } });
      } catch (error) {
        if (!Problem.of(error).isUnanswered) throw error;
      }
    }
    unanswered = { request, key };
    const message = "The server did not answer, so this may or may not have been done.";
    throw new Problem(0, message, "Try again. It will not be done twice.");
  } finally {
    refresh();
  }
}
