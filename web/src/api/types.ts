/** The page's names for what the JSON API answers. The shapes themselves are generated. */

import type { components } from "./schema";

type Api = components["schemas"];

/** A type whose optional members are there, since the request asked for them. */
type With<T, Name extends keyof T> = T & { [Member in Name]-?: NonNullable<T[Member]> };

export type Batch = Api["Batch"];
export type Batches = Api["Batches"];
export type Cell = Api["Values"][string];
export type Change = Api["Change"];
export type ChangedRows = Api["ChangedRows"];
export type Column = Api["Column"];
export type Conflict = Api["Conflict"];
export type Conflicts = Api["Conflicts"];
export type Counts = Omit<TableCounts, "table" | "definition">;
export type Definitions = Api["Definitions"];
export type Deletion = Api["DeletedVersion"];
export type Diff = Api["Differences"];
export type Distance = Api["Divergence"];
export type Fault = Api["Fault"];
export type Formats = Api["Formats"];
export type Health = Api["Health"];
export type History = Api["RowHistory"];
export type Log = Api["Log"];
export type Markers = Api["Markers"];
export type Model = Api["Model"];
export type Operation = Api["Operation"];
export type Option = Api["Offer"];
export type Outcome = Api["Outcome"];
export type PostedDiff = With<Diff, "parent" | "conflicts" | "seen">;
export type Preview = Api["PackagePreview"];
export type Previews = Api["Previews"];
export type Reconciled = Api["Reconciled"];
export type Refusal = Api["Problem"];
export type Resolved = Api["Resolved"];
export type Reverted = Api["RevertedBatch"];
export type Row = Api["Row"];
export type RowPage = With<Api["RowPage"], "total">;
export type Selection = Api["Selected"][];
export type Session = Api["Session"];
export type Shape = NonNullable<Api["Shape"]>;
export type Side = Api["Side"];
export type Table = Api["Table"];
export type TableCounts = Api["TableCounts"];
export type Tables = Api["Tables"];
export type Version = Api["ListedVersion"];
export type VersionStatus = With<Version, "ahead" | "behind" | "conflicts">;
export type Violation = Api["Violation"];

/** The tiles follow the TileJSON specification, and are not in the OpenAPI document. */
export interface TileJson {
  bounds?: [number, number, number, number] | null;
  located: boolean;
}
