/** Sending choices. Keys come faster than answers, so they wait in the order that they were made. */

import { useRef } from "preact/hooks";
import { api, get, Problem } from "../../api/client";
import { refresh } from "../../api/load";
import type { Conflict, Conflicts, Side, Version } from "../../api/types";
import { write } from "../../api/write";

/** How the screen asks for conflicts. */
export const AS_SHOWN = { map: true, geometry: "summary" };

/** What a conflict is about, however it has been decided. */
export const substanceOf = (conflict: Conflict) =>
  JSON.stringify({ ...conflict, open: null, decisions: null, seen: null });

export function useChoices(version: Version) {
  const path = ["versions", version.name];
  const queue = useRef<Promise<unknown>>(Promise.resolve());
  /** The choices that have been made here, which the screen may not show yet. */
  const made = useRef(new Map<string, Side>());
  const cellOf = (conflict: Conflict, column: string | null) =>
    JSON.stringify([substanceOf(conflict), column]);

  /**
   * The token of the list as it is now, provided that one conflict in it is still as shown. The
   * token on the screen would not do, since every decision changes it, whoever makes it.
   */
  async function tokenFor(shown: Conflict, index: number, own: Map<string, Side>) {
    const list = await get<Conflicts>(
      api([...path, "conflicts"], { ...AS_SHOWN, offset: index, limit: 1 }),
    );
    const [now] = list.conflict_details;
    const isKnown = ({ column, kept }: Conflict["decisions"][number], place: number) =>
      kept === shown.decisions[place]?.kept || kept === own.get(cellOf(shown, column));
    if (now && substanceOf(now) === substanceOf(shown) && now.decisions.every(isKnown))
      return list.seen;
    refresh();
    const message = `${shown.table} ${shown.key} has changed since you looked.`;
    throw new Problem(412, message, "Your choice was not kept.");
  }

  /** Keeps a side for one cell, or without a column for the row. */
  function choose(conflict: Conflict, index: number, keep: Side, column?: string | null) {
    const earlier = new Map(made.current);
    const cells = conflict.decisions
      .filter((decision) => !column || decision.column === column)
      .map((decision) => cellOf(conflict, decision.column));
    for (const cell of cells) made.current.set(cell, keep);
    const choice = { keep, table: conflict.table, key: conflict.key, column: column ?? undefined };
    const sent = queue.current.then(async () => {
      const expect = await tokenFor(conflict, index, earlier);
      await write("POST", api([...path, "resolve"]), { ...choice, expect });
    });
    queue.current = sent.catch(() => cells.forEach((cell) => made.current.delete(cell)));
    return sent;
  }

  return {
    choose,
    firstOpenCell: (conflict: Conflict) =>
      conflict.decisions.find(
        ({ kept, column }) => !kept && !made.current.has(cellOf(conflict, column)),
      ),
    /** Resolves when every choice so far has been answered. */
    settled: () => queue.current,
  };
}
