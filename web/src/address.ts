/** The view, held in the address as `#/screen?name=value`, so that a link shares it. */

import { createStore } from "./store";

export type Params = Record<string, string | number | boolean | null | undefined>;

export interface Address {
  screen: string;
  params: Partial<Record<string, string>>;
}

function read(): Address {
  const [, screen, rest] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { screen: screen || "map", params: Object.fromEntries(new URLSearchParams(rest)) };
}

const address = createStore(read());
// The event comes late. After `change`, it would undo whatever has been adjusted since.
let lastRead = location.hash;
function follow() {
  lastRead = location.hash;
  address.set(read());
}
addEventListener("hashchange", () => location.hash === lastRead || follow());

export const useAddress = address.use;

/** The address as it is now, for code that runs later than the render that it belongs to. */
export const currentAddress = address.get;

/** A query string with its `?`, or nothing. Values that are null, undefined or false are left out. */
export function query(params: Params): string {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== false);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text.replaceAll("%2F", "/").replaceAll("%40", "@").replaceAll("%2C", ",")}`;
}

export function href(screen: string, params: Params = {}): string {
  return `#/${screen}${query(params)}`;
}

export function go(screen: string, params: Params = {}) {
  location.hash = href(screen, params);
}

/** Changes part of the view, as a step that the Back button undoes. */
export function change(params: Params) {
  const now = address.get();
  go(now.screen, { ...now.params, ...params });
  follow();
}

let pending: ReturnType<typeof setTimeout> | undefined;

/** Changes part of the view without a step in the history. */
export function adjust(params: Params) {
  const { screen, params: before } = address.get();
  const search = query({ ...before, ...params });
  const next = { screen, params: Object.fromEntries(new URLSearchParams(search)) };
  address.set(next);
  // Browsers refuse to rewrite the address as often as a dragged slider would.
  clearTimeout(pending);
  const { hash } = location;
  pending = setTimeout(() => {
    if (address.get() !== next || location.hash !== hash) return;
    history.replaceState(null, "", href(screen, next.params));
    lastRead = location.hash;
  }, 150);
}

/** Changes part of the view during a drag or while a key is held, all of which is one step. */
export function step(params: Params, isContinued: boolean) {
  (isContinued ? adjust : change)(params);
}
