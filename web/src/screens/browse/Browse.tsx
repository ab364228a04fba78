/** The map and the table of one version, at any moment. */

import { useState } from "preact/hooks";
import { adjust, change, href, useAddress } from "../../address";
import { api } from "../../api/client";
import { named, useLoad, useVersions } from "../../api/load";
import type { Row, Table, Tables } from "../../api/types";
import { number } from "../../format";
import type { Bounds } from "../../map/bounds";
import type { Mark } from "../../map/layers";
import { MapView, rowName } from "../../map/MapView";
import { TABLE_COLOURS } from "../../map/symbols";
import { Icon } from "../../ui/Icon";
import { Split } from "../../ui/Split";
import { Empty, Failure, Loading } from "../../ui/states";
import { VersionPicker } from "../../ui/values";
import { Inspector } from "./Inspector";
import { Rows } from "./Rows";
import { Timeline } from "./Timeline";

/** How many tables are drawn until the user chooses. */
const DRAWN = 6;

export function Browse() {
  const { params } = useAddress();
  const versions = useVersions();
  const version = named(versions.data, params.version ?? "default");
  const name = version?.name ?? params.version ?? "default";
  const asked = params.at ? `${name}@${params.at}` : undefined;
  const loaded = useLoad<Tables>(
    api("tables", { at: asked ?? params.version }),
    params.version ?? "",
  );
  // A state's id needs no looking up, so the tiles of a step in time are asked for at once.
  const state = /^\d+$/.test(params.at ?? "") ? Number(params.at) : loaded.data?.at;
  const pinned = params.at && !loaded.loading && loaded.data ? loaded.data.at : state;

  return (
    <>
      <div class="toolbar">
        <VersionPicker
          versions={versions.data ?? []}
          value={name}
          onPick={(version) => change({ version, at: null })}
        />
        {version && <Timeline key={name} version={version} state={pinned} isPast={!!params.at} />}
      </div>
      {loaded.error ? (
        <Failure error={loaded.error}>
          <a class="button" href={href("map")}>
            Show default as it is now
          </a>
        </Failure>
      ) : !loaded.data ? (
        <Loading what="Reading the tables" />
      ) : loaded.data.tables.length ? (
        <Workspace tables={loaded.data.tables} version={name} at={`${name}@${state}`} />
      ) : params.at ? (
        <Empty icon="clock" title="There were no tables at this moment">
          <p>Move the slider to a later one.</p>
        </Empty>
      ) : (
        <Empty icon="table" title="There are no tables yet">
          <p>
            Run <code>strata import FILE</code>, or <a href={href("deliveries")}>load a delivery</a>
            .
          </p>
        </Empty>
      )}
    </>
  );
}

/** The table that the address names, else one with shapes. */
function chosenTable(tables: Table[], name: string | undefined) {
  return (
    tables.find((table) => table.name === name) ??
    tables.find((table) => table.geometry) ??
    tables[0]
  );
}

function Workspace({ tables, version, at }: { tables: Table[]; version: string; at: string }) {
  const { params } = useAddress();
  const [bounds, setBounds] = useState<Bounds>();
  const [ghost, setGhost] = useState<Mark>();
  const table = chosenTable(tables, params.table);
  const key = table?.name === params.table ? params.key : undefined;
  const chosen = table && rowName(table.name, key);
  const row = useLoad<Row>(
    table && chosen
      ? api(["tables", table.name, "row"], { at, key, map: true, geometry: "summary" })
      : null,
    chosen,
  );
  // Colours go by the tables of today, so that they hold still while the slider moves.
  const today = useLoad<Tables>(api("tables", { at: params.version })).data?.tables ?? [];
  if (!table) return null;

  const spatial = tables.filter((table) => table.geometry);
  const order = [...today, ...spatial].filter((table) => table.geometry).map(({ name }) => name);
  const colourOf = (name: string) => TABLE_COLOURS[order.indexOf(name) % TABLE_COLOURS.length];
  const flipped = new Set(params.flip?.split(",").map((name) => name.replaceAll("%2C", ",")));
  const isDrawn = (name: string) =>
    name === table.name || order.indexOf(name) < DRAWN !== flipped.has(name);
  function flip(name: string) {
    if (!flipped.delete(name)) flipped.add(name);
    adjust({ flip: [...flipped].map((name) => name.replaceAll(",", "%2C")).join() || null });
  }
  const open = (name: string, key?: string) =>
    change({
      table: name,
      key,
      ...(name !== table.name && { where: null }),
      ...(!order.includes(name) && { view: null }),
    });

  return (
    <div class="workspace">
      <aside class="sidebar" aria-label="Tables">
        <h2>Tables</h2>
        <ul class="choices">
          {tables.map(({ name, alias, rows, geometry }) => (
            <li key={name} aria-current={name === table.name}>
              {geometry ? (
                <input
                  type="checkbox"
                  aria-label={`Draw ${name}`}
                  style={{ accentColor: colourOf(name) }}
                  checked={isDrawn(name)}
                  onClick={(event) => (name === table.name ? event.preventDefault() : flip(name))}
                />
              ) : (
                <Icon name="table" />
              )}
              <button onClick={() => open(name)}>
                <span title={alias ? name : undefined}>{alias ?? name}</span>
                <small>{number(rows)}</small>
              </button>
            </li>
          ))}
        </ul>
        {params.table && params.table !== table.name && (
          <p class="muted">There is no table {params.table} at this moment.</p>
        )}
      </aside>
      <Split
        top={
          table.geometry && (
            <MapView
              layers={spatial
                .filter(({ name }) => isDrawn(name))
                .toSorted((a, b) => Number(a === table) - Number(b === table))
                .map(({ name }) => ({ table: name, at, colour: colourOf(name) }))}
              table={table.name}
              subject={version}
              frames={(layer) => layer.table === table.name}
              marks={[{ shape: row.data?.map, chosen: true }, ...(ghost && chosen ? [ghost] : [])]}
              chosen={chosen}
              onPick={(found) => (found ? open(found.table, found.key) : change({ key: null }))}
              onBounds={setBounds}
            />
          )
        }
      >
        <Rows
          key={table.name}
          table={table}
          at={at}
          bounds={bounds}
          chosenKey={key}
          chosen={row.data}
        />
      </Split>
      {key !== undefined && (
        <Inspector
          key={chosen}
          table={table}
          rowKey={key}
          row={row}
          version={version}
          at={at}
          onGhost={setGhost}
        />
      )}
    </div>
  );
}
