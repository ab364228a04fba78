/** Answers as component state, with a short memory. */

import { useEffect, useRef, useState } from "preact/hooks";
import { createStore } from "../store";
import { api, get, Problem, send } from "./client";
import type { Version } from "./types";

const REMEMBERED = 300;
const answers = new Map<string, unknown>();
const revision = createStore(0);

/** Asks again for everything that is on the screen. */
export function refresh() {
  answers.clear();
  revision.set(revision.get() + 1);
}

/** Changes the database, and then shows it anew. */
export function write<T>(...request: Parameters<typeof send>): Promise<T> {
  return send<T>(...request).finally(refresh);
}

export interface Loaded<T> {
  data: T | undefined;
  error: Problem | undefined;
  loading: boolean;
}

/**
 * The answer at an address. While it loads, the last answer of the same `family` stands in for
 * it, so that a step in time does not blank the screen.
 */
export function useLoad<T>(url: string | null, family = url): Loaded<T> {
  const now = revision.use();
  const [settled, settle] = useState<{ url: string; at: number; data?: T; error?: Problem }>();
  const last = useRef<{ url: string; family: string | null; data: T }>(undefined);

  useEffect(() => {
    if (url === null) return;
    if (answers.has(url)) return settle({ url, at: now, data: answers.get(url) as T });
    const asking = new AbortController();
    get<T>(url, asking.signal).then(
      (data) => {
        if (asking.signal.aborted || now !== revision.get()) return;
        answers.set(url, data);
        if (answers.size > REMEMBERED) answers.delete(answers.keys().next().value ?? "");
        settle({ url, at: now, data });
      },
      (error) => asking.signal.aborted || settle({ url, at: now, error: Problem.of(error) }),
    );
    return () => asking.abort();
  }, [url, now]);

  if (url === null) return { data: undefined, error: undefined, loading: false };
  const own = settled?.url === url && settled.at === now ? settled : undefined;
  // An outage does not take away what is on the screen already.
  const isOutage = own?.error?.status === 0 && last.current?.url === url;
  if (own?.error && !isOutage) return { data: undefined, error: own.error, loading: false };
  const data = own?.data ?? (answers.get(url) as T | undefined);
  if (data !== undefined) last.current = { url, family, data };
  const shown = last.current?.family === family ? last.current.data : undefined;
  return { data: shown, error: undefined, loading: data === undefined && !isOutage };
}

export const PAGE = 100;

export interface Paged<T, Page> extends Loaded<Page> {
  total: number | undefined;
  row: (index: number) => T | undefined;
  /** Where a row is, if its page is among those loaded. */
  find: (wanted: (row: T) => boolean) => number | undefined;
  /** Says which row is the first in sight. */
  look: (first: number) => void;
}

/** A list of any length, of which only the two pages around what is in sight are held. */
export function usePages<T, Page extends { total: number }>(
  url: string | null,
  rowsOf: (page: Page) => T[],
  family = url,
): Paged<T, Page> {
  const [place, setPlace] = useState<{ family: string | null; page: number }>();
  const length = useRef<{ family: string | null; total: number }>(undefined);
  const known = length.current?.family === family ? length.current.total : undefined;
  const first = place?.family === family ? place.page : 0;
  // Each page stays with one hook while it is in sight, so scrolling does not restart its request.
  const [even, odd] = first % 2 ? [first + 1, first] : [first, first + 1];
  const address = (page: number) =>
    url !== null && (page === first || page * PAGE < (known ?? 0))
      ? `${url}${url.includes("?") ? "&" : "?"}offset=${page * PAGE}&limit=${PAGE}`
      : null;
  const pages = [
    { start: even * PAGE, ...useLoad<Page>(address(even), `${family} ${even}`) },
    { start: odd * PAGE, ...useLoad<Page>(address(odd), `${family} ${odd}`) },
  ];
  const data = (pages.find((page) => page.data && !page.loading) ?? pages.find((page) => page.data))
    ?.data;
  if (data) length.current = { family, total: data.total };
  const held = pages.map(({ start, data }) => ({ start, rows: data ? rowsOf(data) : [] }));
  return {
    data,
    total: data?.total ?? known,
    error: pages.find((page) => page.error)?.error,
    loading: pages.some((page) => page.loading),
    row: (index) => held.map(({ start, rows }) => rows[index - start]).find(Boolean),
    find: (wanted) =>
      held.flatMap(({ start, rows }) =>
        rows.some(wanted) ? start + rows.findIndex(wanted) : [],
      )[0],
    look: (index) => {
      const page = Math.max(0, Math.floor((index - PAGE / 4) / PAGE));
      if (page !== first || place?.family !== family) setPlace({ family, page });
    },
  };
}

/** The versions, in tree order, without the cost of comparing them. */
export function useVersions(): Loaded<Version[]> {
  const loaded = useLoad<{ versions: Version[] }>(api("versions", { status: "false" }));
  return { ...loaded, data: loaded.data?.versions };
}

/** Names of versions ignore case. */
export function named<T extends Version>(versions: T[] | undefined, name: string | undefined) {
  return versions?.find((version) => version.name.toLowerCase() === name?.toLowerCase());
}
