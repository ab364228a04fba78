/** What the model calls things for people: the aliases of columns, and the labels of codes. */

import { useMemo } from "preact/hooks";
import { cellText } from "../format";
import { api } from "./client";
import { useLoad } from "./load";
import type { Cell, Definitions, Model } from "./types";

type Cells = Record<string, Cell> | null | undefined;

/** Those of one table. Where the model has none, a column goes by its name. */
export interface Labels {
  title: (column: string) => string;
  /** The name that SQL knows a column by, with its description. */
  tooltip: (column: string) => string | undefined;
  /** The label of a row's code, in the domain that holds for the row's subtype. */
  of: (row: Cells, column: string) => string | undefined;
}

/** A code is text in the model, and a cell may be a number. */
const codeOf = (cell: Cell | undefined) => (cell === null ? undefined : cellText(cell));

function labelsOf(model: Definitions | undefined) {
  const domains = new Map<string, Map<string, string | undefined>>();
  for (const { name, type, codes } of model?.domains ?? []) {
    const spelled = (code: string) => (/^(number|float)/.test(type) ? String(Number(code)) : code);
    const labels = codes?.map(({ code, label }) => [spelled(code), label ?? undefined] as const);
    domains.set(name.toLowerCase(), new Map(labels));
  }
  return (table: string): Labels => {
    const columns = model?.tables?.find(({ name }) => name === table)?.columns;
    const find = (column: string) => columns?.find(({ name }) => name === column);
    return {
      title: (column) => find(column)?.alias ?? column,
      tooltip(column) {
        const { alias, description } = find(column) ?? {};
        return [alias && column, description].filter(Boolean).join(": ") || undefined;
      },
      of(row, column) {
        const { domain, depends_on, cases } = find(column) ?? {};
        const subtype = depends_on ? codeOf(row?.[depends_on]) : undefined;
        const name = cases?.find(({ when }) => when === subtype)?.domain ?? domain;
        const code = codeOf(row?.[column]);
        const label = name && code ? domains.get(name.toLowerCase())?.get(code) : undefined;
        return label === code ? undefined : label;
      },
    };
  };
}

/** A table's labels at a state. Until they are read, or if they cannot be, there are none. */
export function useLabels(at: string, table: string): Labels {
  const model = useLoad<Model>(api("schema", { at }), "schema").data?.model;
  return useMemo(() => labelsOf(model), [model])(table);
}

/** A cell as it is shown, for working out the width of its column. */
export const labelledText = (labels: Labels, row: Cells, column: string) =>
  [labels.of(row, column), cellText(row?.[column])].filter(Boolean).join(" ");
