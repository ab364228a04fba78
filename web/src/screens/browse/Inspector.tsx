/** One row: its attributes, and who changed what, and when. */

import { useEffect, useState } from "preact/hooks";
import { change } from "../../address";
import { api } from "../../api/client";
import { type Loaded, named, useLoad, useVersions, write } from "../../api/load";
import type { Change, Outcome, Row, State, Table } from "../../api/types";
import { countsInWords, moment } from "../../format";
import type { Mark } from "../../map/layers";
import { ask, Dialog } from "../../ui/Dialog";
import { Icon, IconButton } from "../../ui/Icon";
import { Loading, Note, ProblemNote } from "../../ui/states";
import { tell } from "../../ui/toasts";
import { Changed, OperationBadge, Value } from "../../ui/values";

const STEP = 25;

interface Props {
  table: Table;
  rowKey: string;
  row: Loaded<Row>;
  version: string;
  at: string;
  /** Shows an earlier shape on the map. */
  onGhost: (mark: Mark | undefined) => void;
}

export function Inspector({ table, rowKey: key, row, version, at, onGhost }: Props) {
  const [limit, setLimit] = useState(STEP);
  const history = useLoad<{ total: number; states: (State & Change)[] }>(
    api(["tables", table.name, "history"], {
      key,
      at: version,
      limit,
      map: true,
      geometry: "summary",
    }),
    version,
  );
  useEffect(() => () => onGhost(undefined), [onGhost]);
  const shownState = Number(at.slice(at.lastIndexOf("@") + 1));
  const states = history.data?.states ?? [];
  const versions = useVersions().data;
  const lineage = new Set<string>();
  for (let up = named(versions, version); up; up = named(versions, up.parent ?? undefined))
    lineage.add(up.name);
  // An edit that was posted is in the history twice, and shows here only from the post on.
  const own = states.filter((state) => lineage.has(state.version));
  const inForce = own.find(({ id }) => id <= shownState);
  const arrival = (state: State) => own.findLast(({ id }) => id >= state.id)?.id ?? state.id;
  const canRestore = named(versions, version)?.may_edit && inForce && inForce !== own[0];

  async function restore() {
    const selection = [{ table: table.name, keys: [key] }];
    const outcome = await write<Outcome>("POST", api("restore"), { at, version, selection });
    tell(`Restored ${key}: ${countsInWords(outcome)}.`);
    change({ at: null });
  }
  const restoring = (
    <Dialog title={`Restore ${key}?`} action="Restore" onSubmit={restore}>
      <p>
        The row goes back to how it was at this moment, as a new state of {version}. Its history
        stays.
      </p>
    </Dialog>
  );

  return (
    <aside class="inspector" aria-label="Chosen row">
      <div class="heading">
        <h2>
          <small>{table.name}</small> {key}
        </h2>
        <IconButton icon="close" label="Close" onClick={() => change({ key: null })} />
      </div>
      {row.error?.status === 404 ? (
        <Note tone="info">
          This row does not exist at this moment. Choose a moment from its history.
        </Note>
      ) : row.data ? (
        <dl class="attributes">
          {Object.entries(row.data.values).map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>
                <Value of={value} />
              </dd>
            </div>
          ))}
        </dl>
      ) : row.error ? (
        <ProblemNote error={row.error} />
      ) : (
        <Loading what="Reading the row" />
      )}
      {canRestore && (
        <button onClick={() => ask(restoring)}>
          <Icon name="undo" /> Restore these values
        </button>
      )}
      <h3>History</h3>
      <ProblemNote error={history.error} />
      {!history.data && !history.error && <Loading what="Reading the history" />}
      <ol class="history">
        {states.map((state) => (
          <li
            key={state.id}
            aria-current={state === inForce}
            onPointerEnter={() =>
              onGhost(state.shape_change ? { shape: state.old_map, kind: "before" } : undefined)
            }
            onPointerLeave={() => onGhost(undefined)}
          >
            <div>
              <OperationBadge of={state.operation} /> <b>{state.author}</b>
            </div>
            <button
              class="link"
              title="Show the map at this moment"
              onClick={() => change({ at: arrival(state) })}
            >
              {moment(state.moment)}
            </button>
            <div class="muted">
              State {state.id} in {state.version} · {state.message}
            </div>
            {state.operation === "UPDATE" &&
              state.columns.map((name) => (
                <div key={name}>
                  {name}:{" "}
                  <Changed
                    from={state.old?.[name]}
                    to={state.new?.[name]}
                    words={name === table.geometry ? state.shape_change : undefined}
                  />
                </div>
              ))}
          </li>
        ))}
      </ol>
      {states.length < (history.data?.total ?? 0) && (
        <button onClick={() => setLimit(Math.min(10_000, limit * 4))}>Show earlier changes</button>
      )}
    </aside>
  );
}
