/** Requests to the server. Addresses are relative, so the page works behind a proxy's path. */

import { type Params, query } from "../address";
import { sentence } from "../format";
import { createStore } from "../store";
import type { Option, Refusal } from "./types";

/** A refusal or failure, in words for the user. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly hint?: string,
    /** The options that the hint offers. */
    readonly options: Option[] = [],
  ) {
    super(message);
  }

  /** Whether the server's answer never came, so that it may have done what was asked. */
  get isUnanswered() {
    return [0, 502, 504].includes(this.status);
  }

  /** Whether what the request expected to find has changed. */
  get isStale() {
    return this.status === 412;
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
  const body = (await response.json().catch(() => ({}))) as Partial<Refusal>;
  const detail = sentence(body.detail ?? `the server answered ${response.status}`);
  const hint = body.hint ? sentence(body.hint) : undefined;
  throw new Problem(response.status, detail, hint, body.options ?? []);
}

export async function get<T>(url: string, signal: AbortSignal | null = null): Promise<T> {
  return (await (await request(url, { signal })).json()) as T;
}

export type Method = "POST" | "PATCH" | "DELETE";

/** Sends a file as it is, and anything else as JSON. */
export async function send<T>(
  method: Method,
  url: string,
  body?: object,
  { signal, headers }: { signal?: AbortSignal; headers?: Record<string, string> } = {},
): Promise<T> {
  const isFile = body instanceof File;
  const type = isFile ? "application/octet-stream" : "application/json";
  const response = await request(url, {
    method,
    signal,
    headers: { "Content-Type": type, ...headers },
    body: isFile ? body : JSON.stringify(body),
  }).catch(async (error) => {
    if (isFile && !(error instanceof Problem) && !signal?.aborted) await checkReadable(body);
    throw error;
  });
  return JSON.parse((await response.text()) || "null") as T;
}

/** A browser fails to send a file that has been saved again just as it fails without a network. */
async function checkReadable(file: File) {
  try {
    await file.stream().pipeTo(new WritableStream());
  } catch {
    const message = `${file.name} has been changed or moved since you chose it.`;
    throw new Problem(400, message, "Choose it again.");
  }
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
