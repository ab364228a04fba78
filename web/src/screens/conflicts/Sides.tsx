/** Ancestor, edit and target side by side: a map of each, over its cells. */

import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../../api/client";
import { useLabels } from "../../api/labels";
import { useLoad } from "../../api/load";
import type { Conflict, Side, Tables, Version } from "../../api/types";
import { sentence } from "../../format";
import { boundsOf } from "../../map/bounds";
import { Canvas } from "../../map/Canvas";
import type { Engine } from "../../map/engine";
import { Sign } from "../../map/Legend";
import { useExtents } from "../../map/MapView";
import { LOOKS } from "../../map/symbols";
import { ignoreDoubleClick } from "../../ui/Dialog";
import { Icon } from "../../ui/Icon";
import { Note } from "../../ui/states";
import { ColumnTitle, Value } from "../../ui/values";
import { BACKDROP_TABLES } from "../review/Differences";

export const SIDES: Side[] = ["ancestor", "edit", "target"];

/** Whether keeping a side may undo changes to other rows, or to definitions. */
export const reachesFurther = ({ kind }: Conflict) => kind === "schema" || kind === "constraint";

interface Props {
  version: Version;
  conflict: Conflict;
  disabled: boolean;
  onKeep: (side: Side, column?: string | null) => void;
}

export function Sides({ version, conflict, disabled, onKeep }: Props) {
  const refs = {
    ancestor: `${version.parent}@${version.base}`,
    edit: version.name,
    target: version.parent ?? "",
  };
  const tables = useLoad<Tables>(api("tables", { at: version.name })).data?.tables;
  const geometry = tables?.find(({ name }) => name === conflict.table)?.geometry;
  const labels = {
    ancestor: useLabels(refs.ancestor, conflict.table),
    edit: useLabels(refs.edit, conflict.table),
    target: useLabels(refs.target, conflict.table),
  };
  const names = Object.keys({ ...conflict.edit, ...conflict.target, ...conflict.ancestor });
  const decisionOf = (name: string) => conflict.decisions.find(({ column }) => column === name);
  const isKept = (side: Side) => conflict.decisions.every(({ kept }) => kept === side);
  const shapeOf = (side: Side) => conflict[`${side}_map`];
  const isChanged = (side: Side, name: string) =>
    !!conflict[side] &&
    !!conflict.ancestor &&
    (name === geometry
      ? JSON.stringify(shapeOf(side)) !== JSON.stringify(shapeOf("ancestor"))
      : conflict[side][name] !== conflict.ancestor[name]);
  const absence = (side: Side) =>
    side !== "ancestor" && conflict.ancestor ? "Deleted" : "No such row";

  return (
    <>
      {conflict.detail && (
        <Note tone="info">
          {sentence(conflict.detail)}{" "}
          {reachesFurther(conflict) &&
            "Keeping the edit or the target undoes the other’s clashing change. Keeping the ancestor undoes both."}
        </Note>
      )}
      <div class="sides" onClickCapture={ignoreDoubleClick}>
        <div class="side-row heads">
          <div />
          {SIDES.map((side) => (
            <div key={side}>
              <h3>
                <Sign of={side} /> {LOOKS[side].label}{" "}
                <small>{side === "ancestor" ? "before both" : refs[side]}</small>
              </h3>
              {version.may_edit && (
                <button
                  aria-pressed={isKept(side)}
                  aria-keyshortcuts={side[0]}
                  disabled={disabled}
                  onClick={() => onKeep(side)}
                >
                  {isKept(side) && <Icon name="check" />} Keep {side}{" "}
                  <kbd aria-hidden="true">{side[0]?.toUpperCase()}</kbd>
                </button>
              )}
            </div>
          ))}
        </div>
        {SIDES.some(shapeOf) && <Maps conflict={conflict} refs={refs} absence={absence} />}
        <div role="table" aria-label="Cells of the ancestor, the edit and the target">
          {names
            .toSorted((a, b) => Number(!decisionOf(a)) - Number(!decisionOf(b)))
            .map((name) => {
              const decision = decisionOf(name);
              return (
                <div key={name} role="row" class={decision ? "side-row clash" : "side-row"}>
                  <div role="rowheader">
                    {decision && <Icon name={decision.kept ? "check" : "conflicts"} />}{" "}
                    <ColumnTitle name={name} labels={labels.edit} />
                  </div>
                  {SIDES.map((side) => {
                    const value = conflict[side] ? (
                      <Value
                        of={conflict[side][name]}
                        label={labels[side].of(conflict[side], name)}
                      />
                    ) : (
                      <i class="absent">{absence(side)}</i>
                    );
                    const shown = isChanged(side, name) ? <ins>{value}</ins> : value;
                    return (
                      <div key={side} role="cell">
                        {decision ? (
                          <label class="option">
                            <input
                              type="radio"
                              aria-label={`Keep the ${side}’s ${name}`}
                              checked={decision.kept === side}
                              disabled={disabled || !version.may_edit}
                              onClick={(event) => (event.preventDefault(), onKeep(side, name))}
                            />
                            <span>{shown}</span>
                          </label>
                        ) : (
                          <>
                            {shown}{" "}
                            {isChanged(side, name) &&
                              conflict.decisions.every(({ column }) => column) && (
                                <small class="muted">merges</small>
                              )}
                          </>
                        )}
                      </div>
                    );
                  })}
                </div>
              );
            })}
        </div>
      </div>
    </>
  );
}

/** The tables to draw behind one side's shape. */
function useBackdrop(at: string, table: string) {
  const { data } = useLoad<Tables>(api("tables", { at }));
  const drawn = data?.tables.filter(
    ({ name, geometry }, index) => geometry && (index < BACKDROP_TABLES || name === table),
  );
  return drawn?.map(({ name }) => ({ table: name, at: `${data?.version}@${data?.at}` }));
}

interface MapsProps {
  conflict: Conflict;
  refs: Record<Side, string>;
  absence: (side: Side) => string;
}

/** Three maps with one camera. Each has its own side's shape, and the others' faintly. */
function Maps({ conflict, refs, absence }: MapsProps) {
  const { table } = conflict;
  const backdrops = {
    ancestor: useBackdrop(refs.ancestor, table),
    edit: useBackdrop(refs.edit, table),
    target: useBackdrop(refs.target, table),
  };
  const all = SIDES.flatMap((side) => backdrops[side] ?? []);
  const extentOf = useExtents(all, refs.edit);
  const own = all.find((layer) => layer.table === table);
  const located = own && extentOf(own)?.located;

  const [engines, setEngines] = useState<Partial<Record<Side, Engine>>>({});
  const [isPlaced, setPlaced] = useState(false);
  const isFollowing = useRef(false);
  const bounds = boundsOf(SIDES.map((side) => conflict[`${side}_map`]));
  const framed = useRef("");
  const frame = JSON.stringify([bounds, SIDES.map((side) => !!engines[side])]);
  useEffect(() => {
    if (framed.current === frame || !bounds || !engines.edit) return;
    framed.current = frame;
    engines.edit.fit(bounds, 18.5, 0.22);
    setPlaced(true);
  }, [frame, bounds, engines]);

  function follow(leader: Side, view: string) {
    if (isFollowing.current) return;
    isFollowing.current = true;
    for (const side of SIDES) if (side !== leader) engines[side]?.jump(view);
    isFollowing.current = false;
  }

  return (
    <div class="side-row maps">
      <div class="muted">shape</div>
      {SIDES.map((side) => (
        <div key={side} class="pane">
          {own && extentOf(own) !== undefined && (
            <Canvas
              label={`Map of the ${side}`}
              layers={
                (isPlaced &&
                  backdrops[side]?.filter((layer) =>
                    located ? extentOf(layer)?.located : layer.table === table,
                  )) ||
                []
              }
              marks={SIDES.toSorted((a, b) => Number(a === side) - Number(b === side)).map(
                (kind) => ({
                  shape: conflict[`${kind}_map`],
                  kind,
                  faint: kind !== side,
                }),
              )}
              located={!!located}
              controls={false}
              waiting={!isPlaced}
              onEngine={(engine) => setEngines((engines) => ({ ...engines, [side]: engine }))}
              moved={(view) => follow(side, view)}
            >
              {!conflict[side] && <p class="stamp">{absence(side)}</p>}
            </Canvas>
          )}
        </div>
      ))}
    </div>
  );
}
