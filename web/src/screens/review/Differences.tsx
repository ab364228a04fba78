/** Differences on the map, linked to a table of changed cells. */

import { change, href, type Params, step, useAddress } from "../../address";
import { api } from "../../api/client";
import { labelledText, useLabels } from "../../api/labels";
import { useLoad, usePages } from "../../api/load";
import type { Change, ChangedRows, Diff, Operation, Tables, Violation } from "../../api/types";
import { number, partsOf, sum } from "../../format";
import { boundsOf } from "../../map/bounds";
import type { Layer, Mark } from "../../map/layers";
import { Legend } from "../../map/Legend";
import { MapView, rowName } from "../../map/MapView";
import { Grid, type GridColumn, widthOfText } from "../../ui/Grid";
import { IconButton } from "../../ui/Icon";
import { Split } from "../../ui/Split";
import { Empty, Failure, Loading, Note } from "../../ui/states";
import {
  Changed,
  ColumnTitle,
  isNumeric,
  OperationBadge,
  OPERATIONS,
  Tally,
  Value,
} from "../../ui/values";
import type { Picks } from "./picks";
import { nameOf, Violations } from "./Violations";

/** How many tables are drawn in grey behind the changes. */
export const BACKDROP_TABLES = 4;

const WIDE = 6;

export const changedTables = (diff: Pick<Diff, "tables">) =>
  diff.tables.filter((table) => sum(table) + table.schema_changes.length);

/** A violation's shape, and a sign that shows however small the shape is. */
function marksOf({ map: shape }: Violation): Mark[] {
  const bounds = boundsOf([shape]);
  if (!bounds) return [];
  const [west, south, east, north] = bounds;
  const coordinates = [(west + east) / 2, (south + north) / 2];
  return [
    { shape, kind: "violation" },
    { shape: { type: "Point", coordinates }, kind: "violation" },
  ];
}

interface Props {
  diff: Diff;
  /** The parameters that name this very difference, in requests for its rows and tiles. */
  sides: Params;
  /** Absent where nothing can be posted. */
  picks?: Picks | undefined;
  onPicks?: (picks: Picks) => void;
}

export function Differences({ diff, sides, picks, onPicks }: Props) {
  const { params } = useAddress();
  const before = useLoad<Tables>(api("tables", { at: diff.from_ref }), "before");
  const after = useLoad<Tables>(api("tables", { at: diff.to_ref }), "after");
  const tables = changedTables(diff);
  // A table that was dropped and one that took its name are told apart by their ids.
  const namesakes = (name: string | undefined) => tables.filter(({ table }) => table === name);
  const current =
    namesakes(params.table).find(({ id }) => id === params.id) ??
    namesakes(params.table).at(-1) ??
    tables[0];
  const table = current?.table ?? "";
  const isReplaced = current !== namesakes(table).at(-1);
  const operation = (Object.keys(OPERATIONS) as Operation[]).find(
    (operation) => operation === params.only,
  );
  const key = table === params.table ? params.key : undefined;
  const path = ["diff", table, "rows"];
  const asked = { ...sides, id: current?.id, geometry: "summary" };
  const rows = usePages(
    api(path, { ...asked, operation }),
    (page: ChangedRows) => page.rows,
    api(path, { id: current?.id, operation }),
  );
  const chosen = useLoad<ChangedRows>(
    key === undefined ? null : api(path, { ...asked, key, map: true }),
    api(path, { id: current?.id, key }),
  ).data?.rows[0];
  const oldLabels = useLabels(diff.from_ref, table);
  const labels = useLabels(diff.to_ref, table);
  const violations = diff.violation_details ?? [];
  const violation = violations.find(
    (each) => key === undefined && each.id && nameOf(each) === params.violation,
  );
  const error = before.error ?? after.error;
  if (error) return <Failure error={error} />;
  if (!current || !before.data || !after.data) return <Loading what="Comparing" />;

  const known = [...after.data.tables, ...before.data.tables];
  const schemaOf = (name: string) => known.find((table) => table.name === name);
  const schema = isReplaced ? known.findLast(({ name }) => name === table) : schemaOf(table);
  const geometry = schema?.geometry;
  const changed = new Set(tables.filter(sum).map(({ table }) => table));
  // Behind a post lie the parent's rows. The version's own may have been resolved away.
  const at = diff.parent ? diff.from_ref : diff.to_ref;
  const backdrop = (diff.parent ? before.data : after.data).tables.filter(
    ({ name, geometry }, index) => geometry && (index < BACKDROP_TABLES || name === table),
  );
  const layers: Layer[] = [
    ...backdrop.map(({ name }) => ({ table: name, at })),
    ...[...changed].flatMap((table) =>
      schemaOf(table)?.geometry ? { table, sides, operation } : [],
    ),
  ];

  const cellOf = (row: Change, name: string) =>
    row.operation === "UPDATE" && row.columns.includes(name) ? (
      <Changed
        change={row}
        column={name}
        labels={[oldLabels, labels]}
        words={name === geometry ? row.shape_change : undefined}
      />
    ) : (
      <Value
        of={(row.new ?? row.old)?.[name]}
        label={(row.new ? labels : oldLabels).of(row.new ?? row.old, name)}
      />
    );
  const textOf = (row: Change, name: string) =>
    row.operation === "UPDATE" && row.columns.includes(name)
      ? (name === geometry && row.shape_change) ||
        `${labelledText(oldLabels, row.old, name)} → ${labelledText(labels, row.new, name)}`
      : labelledText(labels, row.new ?? row.old, name);
  const toggle = (row: Change) => picks && onPicks?.(picks.toggleRow(table, row.key));
  const tick = (row: Change) => (
    <input
      type="checkbox"
      aria-label={`Select ${row.key}`}
      checked={picks?.has(table, row.key)}
      disabled={picks?.isWhole(table)}
      onClick={(event) => (event.stopPropagation(), toggle(row))}
    />
  );
  const fields = rows.data?.columns ?? schema?.columns ?? [];
  const columns: GridColumn<Change>[] = [
    ...(picks ? [{ id: " tick", title: "", width: 38, cell: tick }] : []),
    {
      id: " change",
      title: "Change",
      width: 112,
      cell: (row) => <OperationBadge of={row.operation} />,
    },
    // In a wide table, the cells that changed may be out of sight.
    ...(fields.length > WIDE && current.updated
      ? [
          {
            id: " columns",
            title: "Changed columns",
            width: 170,
            cell: (row: Change) => row.columns.map(labels.title).join(", "),
          },
        ]
      : []),
    ...fields.map((column) => ({
      id: column.name,
      title: <ColumnTitle name={column.name} labels={labels} />,
      width: widthOfText(labels.title(column.name)),
      text: (row: Change) => textOf(row, column.name),
      whole: schema?.key.includes(column.name),
      grows: column.name === geometry,
      numeric: isNumeric(column),
      cell: (row: Change) => cellOf(row, column.name),
      cellClass: (row: Change) =>
        row.operation === "UPDATE" && row.columns.includes(column.name) ? "changed" : "",
    })),
  ];

  const open = ({ table, id }: Diff["tables"][number]) =>
    change({ table, id: namesakes(table).length > 1 && id, key: null });

  return (
    <div class="workspace">
      <aside class="sidebar" aria-label="Changed tables">
        <h2>Changed tables</h2>
        <ul class="choices">
          {tables.map((changes) => (
            <li key={`${changes.table} ${changes.id}`} aria-current={changes === current}>
              {picks && (
                <input
                  type="checkbox"
                  aria-label={`Select all of ${changes.table}`}
                  checked={picks.isWhole(changes.table)}
                  indeterminate={picks.isPartial(changes.table)}
                  onChange={() => onPicks?.(picks.toggleTable(changes.table))}
                />
              )}
              <button onClick={() => open(changes)}>
                <span>
                  {changes.table}{" "}
                  {changes !== namesakes(changes.table).at(-1) && <small>dropped</small>}
                </span>
                {sum(changes) ? <Tally of={changes} /> : <small>schema</small>}
              </button>
            </li>
          ))}
        </ul>
        {!!diff.violations && (
          <Violations listed={violations} total={diff.violations} current={violation} />
        )}
      </aside>
      <Split
        top={
          ((geometry && !isReplaced && sum(current) > 0) || violations.some(({ map }) => map)) && (
            <MapView
              layers={layers}
              table={table}
              subject={JSON.stringify(sides)}
              frames={(layer) => "sides" in layer}
              marks={[chosen?.old_map, chosen?.new_map, violation?.map].map((shape) => ({
                shape,
                chosen: true,
              }))}
              otherMarks={violations.flatMap(marksOf)}
              chosen={violation ? nameOf(violation) : rowName(table, key)}
              onPick={(found) =>
                change(found?.isChange ? { table: found.table, key: found.key } : { key: null })
              }
            >
              <Legend
                kinds={[
                  "inserted",
                  "updated",
                  "before",
                  "deleted",
                  ...(diff.violations ? ["violation" as const] : []),
                ]}
              />
            </MapView>
          )
        }
      >
        <div class="toolbar slim">
          <h2 class="grow">{table}</h2>
          <div class="segments" role="group" aria-label="Kind of change">
            <button aria-pressed={!operation} onClick={() => change({ only: null })}>
              All <small>{number(sum(current))}</small>
            </button>
            {Object.entries(OPERATIONS).map(([only, { word, counted }]) => (
              <button key={only} aria-pressed={only === operation} onClick={() => change({ only })}>
                {word} <small>{number(current[counted])}</small>
              </button>
            ))}
          </div>
        </div>
        {current.schema_changes.length > 0 && (
          <Note tone="info">
            <b>Schema:</b> {current.schema_changes.map(({ text }) => text).join("; ")}
          </Note>
        )}
        {rows.error && !rows.error.isStale ? (
          <Failure error={rows.error} />
        ) : rows.error || rows.total === undefined ? (
          <Loading what="Reading the changes" />
        ) : rows.total ? (
          <Grid
            key={`${table} ${current.id} ${operation}`}
            label={`Changes of ${table}`}
            columns={columns}
            total={rows.total}
            row={rows.row}
            current={rows.find((row) => row.key === key)}
            onLook={rows.look}
            onPick={({ key }, _, isHeld) => step({ table, key }, isHeld)}
            onSpace={toggle}
          />
        ) : (
          <Empty icon="table" title="No such changes in this table">
            <p>Choose another kind of change, or another table.</p>
          </Empty>
        )}
      </Split>
      {chosen && (
        <aside class="inspector" aria-label="Chosen change">
          <div class="heading">
            <h2>
              <small>{table}</small> {chosen.key}
            </h2>
            <OperationBadge of={chosen.operation} />
            <IconButton icon="close" label="Close" onClick={() => change({ key: null })} />
          </div>
          <dl class="attributes">
            {Object.keys({ ...chosen.new, ...chosen.old }).map((name) => (
              <div key={name}>
                <dt>
                  <ColumnTitle name={name} labels={labels} />
                </dt>
                <dd>{cellOf(chosen, name)}</dd>
              </div>
            ))}
          </dl>
          {picks && <label class="tick">{tick(chosen)} Select for posting</label>}
          <a
            href={href("map", {
              ...partsOf(diff.to_ref),
              table,
              key,
            })}
          >
            History of this row
          </a>
        </aside>
      )}
    </div>
  );
}
