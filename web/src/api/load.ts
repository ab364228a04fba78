/** Answers as component state, with a short memory. */

import { useEffect, useRef, useState } from "preact/hooks";
import { createStore } from "../store";
import { api, get, Problem } from "./client";
import type { Version } from "./types";

const REMEMBERED = 300;
const answers = new Map<string, unknown>();
const revision = createStore(0);

/** Asks again for everything that is on the screen. */
export function refresh() {
  answers.clear();
  revision.set(revision.get() + 1);
}

let underWay = 0;

/** Whether something on the screen is still waiting for its answer. */
export const isLoading = () => underWay > 0;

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
  return useAnswer(url, (signal) => get<T>(url ?? "", signal), family);
}

/** As `useLoad`, for any question that changes nothing. Its `id` has to change when it does. */
export function useAnswer<T>(
  id: string | null,
  ask: (signal: AbortSignal) => Promise<T>,
  family = id,
): Loaded<T> {
  const now = revision.use();
  const [settled, settle] = useState<{ id: string; at: number; data?: T; error?: Problem }>();
  const last = useRef<{ id: string; family: string | null; data: T }>(undefined);
  const question = useRef(ask);
  question.current = ask;

  useEffect(() => {
    if (id === null) return;
    if (answers.has(id)) return settle({ id, at: now, data: answers.get(id) as T });
    const asking = new AbortController();
    underWay++;
    question
      .current(asking.signal)
      .finally(() => underWay--)
      .then(
        (data) => {
          if (asking.signal.aborted || now !== revision.get()) return;
          answers.set(id, data);
          if (answers.size > REMEMBERED) answers.delete(answers.keys().next().value ?? "");
          settle({ id, at: now, data });
        },
        (error) => asking.signal.aborted || settle({ id, at: now, error: Problem.of(error) }),
      );
    return () => asking.abort();
  }, [id, now]);

  if (id === null) return { data: undefined, error: undefined, loading: false };
  // A refusal stays while it is asked about again, so that following others does not flicker.
  const own = settled?.id === id && (settled.at === now || settled.error) ? settled : undefined;
  // An outage does not take away what is on the screen already.
  const isOutage = own?.error?.isUnanswered && last.current?.id === id;
  if (own?.error && !isOutage) return { data: undefined, error: own.error, loading: false };
  const data = own?.data ?? (answers.get(id) as T | undefined);
  if (data !== undefined) last.current = { id, family, data };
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
export const VERSIONS = api("versions", { status: "false" });

export function useVersions(): Loaded<Version[]> {
  const loaded = useLoad<{ versions: Version[] }>(VERSIONS);
  return { ...loaded, data: loaded.data?.versions };
}

/** Names of versions ignore case. */
export function named<T extends Version>(versions: T[] | undefined, name: string | undefined) {
  return versions?.find((version) => version.name.toLowerCase() === name?.toLowerCase());
}
