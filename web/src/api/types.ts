/** What the JSON API answers, as far as the page uses it. */

export type Shape = GeoJSON.Geometry;
export type Cell = null | boolean | number | string;
export type Values = Record<string, Cell>;
export type Operation = "INSERT" | "UPDATE" | "DELETE";
export type Side = "ancestor" | "edit" | "target";

export interface Session {
  name: string;
  role: "reader" | "editor" | "admin";
  anonymous: boolean;
  base_map: string | null;
}

export interface Counts {
  inserted: number;
  updated: number;
  deleted: number;
}

export interface TableCounts extends Counts {
  table: string;
}

export interface Column {
  name: string;
  type: string;
}

export interface Table {
  name: string;
  rows: number;
  key: string[];
  crs: string | null;
  geometry: string | null;
  columns: Column[];
}

export interface Tables {
  version: string;
  at: number;
  tables: Table[];
}

export interface Row {
  key: string;
  values: Values;
  map?: Shape | null;
}

export interface Change {
  operation: Operation;
  key: string;
  columns: string[];
  old: Values | null;
  new: Values | null;
  old_map?: Shape | null;
  new_map?: Shape | null;
  shape_change?: string;
}

export interface Outcome extends Counts {
  version: string;
  state?: number;
  conflicts: number;
  conflict_details?: ConflictSummary[];
  renumbered?: unknown[];
}

export interface Version {
  name: string;
  parent: string | null;
  head: number;
  base: number | null;
  created: string;
  owner: string;
  description: string;
  visibility: "public" | "protected" | "private";
  may_edit: boolean;
  may_post: boolean;
  may_alter: boolean;
}

export interface Distance extends Counts {
  schema_changes: number;
}

export interface VersionStatus extends Version {
  depth: number;
  ahead: Distance;
  behind: Distance;
  conflicts: number;
}

export interface State extends Counts {
  id: number;
  moment: string;
  author: string;
  message: string;
  version: string;
  kind: "edit" | "reconcile" | "post" | "posted";
}

export interface Log {
  total: number;
  states: (State & { markers: string[] })[];
}

export interface Diff extends Counts {
  from: number;
  to: number;
  from_ref: string;
  to_ref: string;
  tables: (TableCounts & { schema_changes: { text: string }[] })[];
}

export interface ConflictSummary {
  kind: string;
  table: string;
  key: string | null;
  columns: string[];
  detail: string;
}

export interface Conflict
  extends
    ConflictSummary,
    Record<Side, Values | null>,
    Partial<Record<`${Side}_map`, Shape | null>> {
  open: boolean;
  decisions: { column: string | null; kept: Side | null }[];
}

export interface Conflicts {
  conflicts: number;
  resolved: number;
  total: number;
  conflict_details: Conflict[];
}

export type Selection = { table: string; keys?: string[] }[];

export interface Fault {
  file: string;
  line: number | null;
  column: string;
  value: string;
  check: string;
  message: string;
}

export interface Batch extends Counts {
  batch?: number;
  outcome: "running" | "committed" | "rejected" | "failed" | "cancelled";
  commit_type: string;
  format: string | null;
  facility: string | null;
  version: string;
  submitter: string;
  started: string;
  files: { name: string; size: number; sha256: string }[];
  status: "waiting" | "posted" | "turned-down" | "reverted" | null;
  state?: number;
  package: string;
  skipped: number;
  rejected: number;
  tables: (TableCounts & { skipped: number; rejected: number })[];
  error_count: number;
  errors: Fault[];
  rejected_rows: Fault[];
  overwritten: { batch: number; rows: number }[];
  notices: string[];
  failure: string | null;
  hint: string | null;
}

export interface Health {
  storage: {
    bytes: number;
    current_bytes: number;
    history_bytes: number;
    catalog_bytes: number;
    tables: { table: string; rows: number; bytes: number }[];
    timeline: { moment: string; state: number; bytes: number; rows: number }[];
  };
  held: { kind: string; name: string; state: number; moment: string; rows: number }[];
  followers: {
    holder: string;
    name: string;
    kind: string;
    version: string;
    updated: string;
    states_behind: number;
    rows_behind: number;
    behind_since: string | null;
  }[];
}

export interface TileJson {
  bounds?: [number, number, number, number] | null;
  maxzoom?: number;
  located: boolean;
}
