/** Requests to the server. Addresses are relative, so the page works behind a proxy's path. */

import { type Params, query } from "../address";
import { sentence } from "../format";
import { createStore } from "../store";

/** A refusal or failure, in words for the user. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly hint?: string,
  ) {
    super(message);
  }

  static of(error: unknown): Problem {
    if (error instanceof Problem) return error;
    const hint = "Check that `strata serve` is running and that you are online, and try again.";
    return new Problem(0, "The server did not answer.", hint);
  }
}

/** Whether the server has stopped taking our credentials. */
export const signedOut = createStore(false);

/** The address of a route. Each part of the path is escaped. */
export function api(path: string | (string | number)[], params: Params = {}): string {
  return `api/${[path].flat().map(encodeURIComponent).join("/")}${query(params)}`;
}

async function request(url: string, init: RequestInit): Promise<Response> {
  const response = await fetch(url, init);
  if (response.ok) return response;
  if (response.status === 401 && init.method !== "POST") signedOut.set(true);
  const body = (await response.json().catch(() => ({}))) as { detail?: string; hint?: string };
  const detail = sentence(body.detail ?? `the server answered ${response.status}`);
  throw new Problem(response.status, detail, body.hint && sentence(body.hint));
}

export async function get<T>(url: string, signal: AbortSignal | null = null): Promise<T> {
  return (await (await request(url, { signal })).json()) as T;
}

/** Sends a file as it is, and anything else as JSON. */
export async function send<T>(
  method: "POST" | "PATCH" | "DELETE",
  url: string,
  body?: object,
  signal: AbortSignal | null = null,
): Promise<T> {
  const isFile = body instanceof Blob;
  const response = await request(url, {
    method,
    signal,
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  });
  return JSON.parse((await response.text()) || "null") as T;
}

export function save(contents: Blob, name: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(contents);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Fetches before it saves, because a plain link would hide the reason for a refusal. */
export async function download(url: string, name: string) {
  save(await (await request(url, {})).blob(), name);
}
