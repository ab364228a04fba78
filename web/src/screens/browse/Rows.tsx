import { useLayoutEffect, useRef } from "preact/hooks";
import { change, step, useAddress } from "../../address";
import { api } from "../../api/client";
import { labelledText, useLabels } from "../../api/labels";
import { useLoad, usePages } from "../../api/load";
import type { Row, RowPage, Table } from "../../api/types";
import { cellText, count } from "../../format";
import type { Bounds } from "../../map/bounds";
import { ask, fieldsOf } from "../../ui/Dialog";
import { DownloadDialog } from "../../ui/DownloadDialog";
import { Grid, widthOfText } from "../../ui/Grid";
import { IconButton } from "../../ui/Icon";
import { Empty, Failure, Loading } from "../../ui/states";
import { ColumnTitle, isNumeric, Value } from "../../ui/values";
import { DeletedDialog } from "./DeletedDialog";

const quoted = (text: string, mark: string) => mark + text.replaceAll(mark, mark + mark) + mark;

/** An SQL condition that holds for the rows before this one, in key order. */
function before(table: Table, row: Row): string {
  const terms = table.key.map((name) => {
    const value = row.values[name];
    return [quoted(name, '"'), typeof value === "string" ? quoted(value, "'") : cellText(value)];
  });
  return terms.reduceRight(
    (rest, [name, value]) => `${name} < ${value}${rest && ` OR ${name} = ${value} AND (${rest})`}`,
    "",
  );
}

interface Props {
  table: Table;
  at: string;
  /** What the map has in sight. */
  bounds: Bounds | undefined;
  chosenKey: string | undefined;
  /** The chosen row, once it has been read. */
  chosen: Row | undefined;
}

export function Rows({ table, at, bounds, chosenKey, chosen }: Props) {
  const { where, extent } = useAddress().params;
  const labels = useLabels(at, table.name);
  const filter = { where, map_bbox: extent && table.geometry ? bounds?.join() : undefined };
  const path = ["tables", table.name, "rows"];
  const rows = usePages(
    api(path, { at, ...filter, geometry: "summary" }),
    (page: RowPage) => page.rows,
    api(path, { where }),
  );
  const held = rows.find((row) => row.key === chosenKey);
  const rank = useLoad<RowPage>(
    chosen && held === undefined && rows.data
      ? api(path, {
          at,
          ...filter,
          limit: 0,
          where: `(${before(table, chosen)})${where ? ` AND (${where})` : ""}`,
        })
      : null,
  ).data?.total;
  // A row that the filter leaves out has a rank too, but another row is there.
  const current = held ?? (rank === undefined || rows.row(rank) ? undefined : rank);

  const box = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (box.current) box.current.value = where ?? "";
  }, [where]);

  const example = table.columns.find(isNumeric)?.name;
  const download = (
    <DownloadDialog
      title={`Download ${table.name}`}
      name={table.name}
      path={["tables", table.name, "export"]}
      params={{ at, ...filter }}
    >
      <p>{count(rows.total ?? 0, "row")}, as the table shows them.</p>
    </DownloadDialog>
  );
  return (
    <>
      <form
        class="toolbar slim"
        onSubmit={(event) => {
          event.preventDefault();
          change({ table: table.name, where: fieldsOf(event.currentTarget).where });
        }}
      >
        <h2 title={table.description ?? undefined}>
          {table.alias ?? table.name} {table.alias && <small>{table.name}</small>}
        </h2>
        <span class="muted">{rows.total !== undefined && count(rows.total, "row")}</span>
        <input
          ref={box}
          type="search"
          name="where"
          class="grow"
          aria-label="Filter rows"
          placeholder={`Filter with SQL, such as ${example ? `${example} > 10` : `${table.key[0]} LIKE 'A%'`}`}
          spellcheck={false}
          onInput={({ currentTarget }) => currentTarget.value || change({ where: null })}
        />
        {table.geometry && (
          <label class="tick">
            <input
              type="checkbox"
              checked={!!extent}
              onChange={() => change({ extent: extent ? null : "map" })}
            />
            In the map only
          </label>
        )}
        <IconButton
          icon="search"
          label="Find a deleted row"
          onClick={() => ask(<DeletedDialog table={table} at={at} />)}
        />
        <IconButton icon="download" label="Download these rows" onClick={() => ask(download)} />
      </form>
      {rows.error ? (
        <Failure error={rows.error}>
          <button onClick={() => change({ where: null, extent: null, at: null })}>
            Show all rows
          </button>
        </Failure>
      ) : rows.total === undefined ? (
        <Loading what="Reading rows" />
      ) : rows.total === 0 ? (
        <Empty icon="table" title="No rows">
          <p>
            {where || extent
              ? "Change the filter, or move the map."
              : "Try another moment or version."}
          </p>
        </Empty>
      ) : (
        <Grid
          key={where}
          label={`Rows of ${table.name}`}
          columns={table.columns.map((column) => ({
            id: column.name,
            title: <ColumnTitle name={column.name} labels={labels} />,
            width: widthOfText(labels.title(column.name)),
            text: (row: Row) => labelledText(labels, row.values, column.name),
            whole: table.key.includes(column.name),
            grows: column.name === table.geometry,
            numeric: isNumeric(column),
            cell: (row: Row) => (
              <Value of={row.values[column.name]} label={labels.of(row.values, column.name)} />
            ),
            cellClass: () =>
              table.key.includes(column.name)
                ? "key"
                : column.name === table.geometry
                  ? "muted"
                  : "",
          }))}
          total={rows.total}
          row={rows.row}
          current={current}
          onLook={rows.look}
          onPick={({ key }, _, isHeld) => step({ table: table.name, key }, isHeld)}
        />
      )}
    </>
  );
}
