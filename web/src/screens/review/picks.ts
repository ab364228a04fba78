import type { Diff, Selection } from "../../api/types";
import { sum } from "../../format";

/** What has been ticked for posting: for each table, all of it or some keys. */
export class Picks {
  constructor(
    private readonly tables: ReadonlyMap<string, "all" | ReadonlySet<string>> = new Map(),
  ) {}

  isWhole(table: string) {
    return this.tables.get(table) === "all";
  }

  isPartial(table: string) {
    return this.tables.has(table) && !this.isWhole(table);
  }

  has(table: string, key: string) {
    const keys = this.tables.get(table);
    return keys === "all" || !!keys?.has(key);
  }

  toggleTable(table: string): Picks {
    const tables = new Map(this.tables);
    if (!tables.delete(table)) tables.set(table, "all");
    return new Picks(tables);
  }

  /** A row of a table that is ticked as a whole stays ticked. */
  toggleRow(table: string, key: string): Picks {
    const before = this.tables.get(table);
    if (before === "all") return this;
    const [tables, keys] = [new Map(this.tables), new Set(before)];
    if (!keys.delete(key)) keys.add(key);
    if (keys.size) tables.set(table, keys);
    else tables.delete(table);
    return new Picks(tables);
  }

  size(diff: Diff): number {
    return diff.tables.reduce((size, changes) => {
      const keys = this.tables.get(changes.table);
      return (
        size + (keys === "all" ? sum(changes) + changes.schema_changes.length : (keys?.size ?? 0))
      );
    }, 0);
  }

  without(selection: Selection): Picks {
    let picks = new Picks(this.tables);
    for (const { table, keys } of selection) {
      if (!keys && picks.isWhole(table)) picks = picks.toggleTable(table);
      for (const key of keys ?? []) if (picks.has(table, key)) picks = picks.toggleRow(table, key);
    }
    return picks;
  }

  get selection(): Selection {
    return [...this.tables].map(([table, keys]) =>
      keys === "all" ? { table } : { table, keys: [...keys] },
    );
  }
}
