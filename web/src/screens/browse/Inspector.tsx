/** One row: its attributes, and who changed what, and when. */

import { useEffect, useState } from "preact/hooks";
import { change } from "../../address";
import { api } from "../../api/client";
import { useLabels } from "../../api/labels";
import { type Loaded, named, useLoad, useVersions } from "../../api/load";
import type { History, Row, Table } from "../../api/types";
import { moment, partsOf } from "../../format";
import type { Mark } from "../../map/layers";
import { useSession } from "../../session";
import { ask } from "../../ui/Dialog";
import { Icon, IconButton } from "../../ui/Icon";
import { Loading, Note, ProblemNote } from "../../ui/states";
import { Changed, ColumnTitle, OperationBadge, Value } from "../../ui/values";
import { RestoreDialog } from "./RestoreDialog";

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
  const labels = useLabels(at, table.name);
  const history = useLoad<History>(
    api(["tables", table.name, "history"], {
      key,
      at: version,
      named_at: at,
      limit,
      map: true,
      geometry: "summary",
    }),
    version,
  );
  useEffect(() => () => onGhost(undefined), [onGhost]);
  const shownState = Number(partsOf(at).at);
  const states = history.data?.states ?? [];
  // An edit that was posted is in the history twice. The newer entry is the post.
  const inForce = states.find(({ shown_at }) => shown_at !== null && shown_at <= shownState);
  const hasChangedSince = states.some(({ shown_at }) => (shown_at ?? 0) > shownState);
  const mayEdit = named(useVersions().data, version)?.may_edit;
  const canRestore =
    useSession().all_tables && mayEdit && row.data && !row.loading && hasChangedSince;
  const restoring = <RestoreDialog table={table.name} rowKey={key} version={version} at={at} />;

  /** Values that this version never had are shown in the version that did. */
  const visit = ({ table, shown_at, version, id }: History["states"][number]) =>
    change(shown_at === null ? { table, version, at: id } : { table, at: shown_at });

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
              <dt>
                <ColumnTitle name={name} labels={labels} />
              </dt>
              <dd>
                <Value of={value} label={labels.of(row.data?.values, name)} />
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
            <button class="link" title="Show the map at this moment" onClick={() => visit(state)}>
              {moment(state.moment)}
            </button>
            <div class="muted">
              State {state.id} in {state.version} · {state.message}
            </div>
            {state.operation === "UPDATE" &&
              state.columns.map((name) => (
                <div key={name}>
                  {labels.title(name)}:{" "}
                  <Changed
                    change={state}
                    column={name}
                    labels={[labels, labels]}
                    words={name === table.geometry ? state.shape_change : undefined}
                  />
                </div>
              ))}
          </li>
        ))}
      </ol>
      {states.length < (history.data?.total ?? 0) ? (
        <button onClick={() => setLimit(Math.min(10_000, limit * 4))}>Show earlier changes</button>
      ) : (
        history.data?.pruned && <Note tone="info">Earlier history was pruned.</Note>
      )}
    </aside>
  );
}
