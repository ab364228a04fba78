/** What the user has seen and ticked of a version. It outlasts a visit to another screen. */

import { useEffect, useRef } from "preact/hooks";
import type { Params } from "../../address";
import { api, get } from "../../api/client";
import type { ChangedRows, Diff, PostedDiff, Selection } from "../../api/types";
import { createStore } from "../../store";
import { Picks } from "./picks";

interface Progress {
  /** The review as the user last took it in. */
  accepted: PostedDiff;
  picks: Picks;
  /** The review that the ticks were last checked against. */
  checked: PostedDiff;
  /** What has been unticked since `accepted`, because it changed. */
  unticked: Selection;
}

const reviews = createStore<ReadonlyMap<string, Progress>>(new Map());

function keep(version: string, progress: Progress) {
  reviews.set(new Map(reviews.get()).set(version, progress));
}

function update(version: string, change: (progress: Progress) => Partial<Progress>) {
  const progress = reviews.get().get(version);
  if (progress) keep(version, { ...progress, ...change(progress) });
}

const isSame = (a: PostedDiff, b: PostedDiff) => a.seen === b.seen && a.to_ref === b.to_ref;

/** The part of a selection that has been edited between two reviews, or is not in the later one. */
async function lapsed(version: string, selection: Selection, before: Diff, now: Diff) {
  if (!selection.length) return [];
  const edits = { from: before.to_ref, to: now.to_ref };
  const edited = (await get<Diff>(api("diff", edits))).tables;
  const has = async (sides: Params, table: string, key: string) =>
    (await get<ChangedRows>(api(["diff", table, "rows"], { ...sides, key, limit: 0 }))).total > 0;
  const found: Selection = [];
  for (const { table, keys } of selection) {
    const changes = edited.filter((changes) => changes.table === table);
    const isGone = !now.tables.some((changes) => changes.table === table);
    const isRedefined = changes.some(({ schema_changes }) => schema_changes.length);
    if (isGone || isRedefined || (changes.length && !keys)) {
      found.push({ table, keys });
      continue;
    }
    for (const key of keys ?? []) {
      const isEdited = changes.length > 0 && (await has(edits, table, key));
      if (isEdited || !(await has({ to: version, as_posted: true }, table, key)))
        found.push({ table, keys: [key] });
    }
  }
  return found;
}

export function useProgress(version: string, diff: PostedDiff | undefined) {
  const progress = reviews.use().get(version);
  const hasArrived = useRef(false);

  useEffect(() => {
    if (!diff) return;
    const kept = reviews.get().get(version);
    const isArriving = !hasArrived.current;
    hasArrived.current = true;
    if (!kept)
      return keep(version, { accepted: diff, picks: new Picks(), checked: diff, unticked: [] });
    // Coming back from Conflicts, the review differs by what was resolved there, which is no news.
    const isUnedited = kept.accepted.to_ref === diff.to_ref && kept.accepted.parent === diff.parent;
    if (isArriving) keep(version, isUnedited ? { ...kept, accepted: diff } : { ...kept });
    if (isSame(kept.checked, diff)) return;

    const { selection } = kept.picks;
    let isWanted = true;
    void lapsed(version, selection, kept.checked, diff)
      .catch(() => selection)
      .then((lost) => {
        if (!isWanted) return;
        update(version, ({ picks, unticked }) => ({
          picks: picks.without(lost),
          checked: diff,
          unticked: [...unticked, ...lost],
        }));
      });
    return () => void (isWanted = false);
  }, [version, diff]);

  const isChecked = hasArrived.current && progress && diff && isSame(progress.checked, diff);
  const hasChanged =
    isChecked && (progress.accepted.seen !== diff.seen || progress.unticked.length > 0);
  return {
    picks: progress?.picks ?? new Picks(),
    /** What the user had taken in, if the review has changed since. */
    outdated: hasChanged ? progress : undefined,
    isCurrent: isChecked && !hasChanged,
    pick: (picks: Picks) => update(version, () => ({ picks })),
    accept: () => update(version, ({ checked }) => ({ accepted: checked, unticked: [] })),
    /** Starts afresh with the next answer, as after a post. */
    forget: () => reviews.set(new Map([...reviews.get()].filter(([name]) => name !== version))),
  };
}
