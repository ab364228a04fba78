/** A version's conflicts with its parent: a list, and the one being decided. */

import { useLayoutEffect, useRef } from "preact/hooks";
import { adjust, go, href, useAddress } from "../../address";
import { api, get, Problem } from "../../api/client";
import { useFollowing } from "../../api/follow";
import { named, usePages, useVersions } from "../../api/load";
import type { Conflict, Conflicts as Page, Side, Version } from "../../api/types";
import { count, number } from "../../format";
import { ChangedNote, useChange } from "../../ui/changed";
import { ask } from "../../ui/Dialog";
import { Grid } from "../../ui/Grid";
import { Icon, IconButton } from "../../ui/Icon";
import { Empty, Failure, Loading } from "../../ui/states";
import { tell, useAction } from "../../ui/toasts";
import { VersionPicker } from "../../ui/values";
import { ReconcileDialog } from "../versions/merging";
import { useStatuses } from "../versions/Versions";
import { AS_SHOWN, substanceOf, useChoices } from "./choices";
import { KeepAllDialog, KeepDialog } from "./dialogs";
import { reachesFurther, Sides, SIDES } from "./Sides";

export function Conflicts() {
  const { data: versions, error } = useVersions();
  const version = named(versions, useAddress().params.version);
  if (error) return <Failure error={error} />;
  if (!versions) return <Loading what="Reading the versions" />;
  return version?.parent ? (
    <Desk key={version.name} version={version} versions={versions} />
  ) : (
    <Queue />
  );
}

function Queue() {
  const { data, error } = useStatuses();
  if (error) return <Failure error={error} />;
  if (!data) return <Loading what="Looking for conflicts" />;
  const waiting = data.versions.filter(({ conflicts }) => conflicts);
  return waiting.length ? (
    <Empty icon="conflicts" title="Choose a version to resolve">
      <div class="queue">
        {waiting.map(({ name, owner, conflicts }) => (
          <a key={name} class="card" href={href("conflicts", { version: name })}>
            <b>{name}</b>
            <span class="muted grow">{owner}</span>
            <span class="badge deleted">{count(conflicts, "conflict")}</span>
          </a>
        ))}
      </div>
    </Empty>
  ) : (
    <Empty icon="check" title="No version has open conflicts">
      <a href={href("review")}>Review what is ready to post</a>
    </Empty>
  );
}

const SEARCHED = 1000;

/** The first open conflict after one, going round at the end of the list. */
async function nextOpen(version: Version, after: number, total: number) {
  for (let seen = 0; seen < total;) {
    const offset = (after + 1 + seen) % total;
    const params = { offset, limit: SEARCHED, geometry: "summary" };
    const { conflict_details } = await get<Page>(
      api(["versions", version.name, "conflicts"], params),
    );
    const found = conflict_details.findIndex(({ open }) => open);
    if (found >= 0) return offset + found;
    seen += conflict_details.length || total;
  }
}

function Desk({ version, versions }: { version: Version; versions: Version[] }) {
  const { params } = useAddress();
  const { run } = useAction();
  const path = ["versions", version.name, "conflicts"];
  const list = usePages(api(path, AS_SHOWN), ({ conflict_details, seen }: Page) =>
    conflict_details.map((conflict) => ({ ...conflict, seen })),
  );
  // A resolution makes no state, so following the versions would miss it.
  useFollowing(api(path, { limit: 0 }));
  const total = list.total ?? 0;
  const index = Math.max(0, Math.min(total, Math.floor(Number(params.n)) || 1) - 1);
  const show = (index: number) => adjust({ n: Math.max(0, Math.min(total - 1, index)) + 1 });
  // The list may be scrolled away from the conflict that is shown.
  const held = useRef<{ index: number; conflict: Conflict & { seen: string } }>(undefined);
  const listed = list.row(index);
  if (listed) held.current = { index, conflict: listed };
  const conflict = held.current?.index === index ? held.current.conflict : undefined;

  const { hasChanged, accept } = useChange(params.n ?? "1", conflict && substanceOf(conflict));
  const { choose, firstOpenCell, settled } = useChoices(version);

  // What others decide while it is on the screen must not be overwritten unnoticed.
  const firstShown = useRef<Conflict>(undefined);
  if (
    conflict &&
    !(firstShown.current && substanceOf(firstShown.current) === substanceOf(conflict))
  )
    firstShown.current = conflict;

  function keep(side: Side, column?: string | null) {
    if (!conflict || hasChanged || !version.may_edit) return;
    if (conflict.key === null || reachesFurther(conflict))
      return ask(
        <KeepDialog version={version} seen={conflict.seen} conflict={conflict} side={side} />,
      );
    choose(firstShown.current ?? conflict, index, side, column).catch((error) => {
      firstShown.current = undefined;
      tell(Problem.of(error));
    });
    if (!column || !firstOpenCell(conflict)) show(index + 1);
  }
  const findOpen = () =>
    run(async () => {
      await settled();
      show((await nextOpen(version, index, total)) ?? index);
    });

  useLayoutEffect(() => {
    function onKey(event: KeyboardEvent) {
      const isTyping = (event.target as Element).closest("select, dialog");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented)
        return;
      const letter = event.key.toLowerCase();
      const side = SIDES.find((side) => side[0] === letter);
      const cell = conflict && firstOpenCell(conflict);
      if (letter === "j" || letter === "k") show(index + (letter === "j" ? 1 : -1));
      else if (letter === "n") findOpen();
      else if (side && !event.repeat && (cell || !event.shiftKey))
        keep(side, event.shiftKey ? cell?.column : undefined);
      else return;
      event.preventDefault();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });

  const open = list.data?.conflicts;
  const seen = list.data?.seen ?? "";
  return (
    <>
      <div class="toolbar">
        <VersionPicker
          versions={versions.filter(({ parent }) => parent)}
          value={version.name}
          onPick={(version) => go("conflicts", { version })}
        />
        <span class="progress grow" role="status">
          {total > 0 && open !== undefined && (
            <>
              <progress max={total} value={total - open} /> {number(total - open)} of{" "}
              {number(total)} resolved
            </>
          )}
        </span>
        {!!open && version.may_edit && (
          <button onClick={() => ask(<KeepAllDialog version={version} seen={seen} open={open} />)}>
            Decide all…
          </button>
        )}
        {total > 0 && version.may_edit && (
          <button disabled={open !== 0} onClick={() => ask(<ReconcileDialog version={version} />)}>
            <Icon name="reconcile" /> Reconcile
          </button>
        )}
        {total > 0 && version.may_post && (
          <button
            class="primary"
            disabled={open !== 0}
            onClick={() => go("review", { version: version.name })}
          >
            <Icon name="post" /> Review and post
          </button>
        )}
      </div>
      {list.error ? (
        <Failure error={list.error} />
      ) : list.total === undefined ? (
        <Loading what="Looking for conflicts" />
      ) : total === 0 ? (
        <Empty icon="check" title={`${version.name} has no conflicts with ${version.parent}`}>
          <a href={href("review", { version: version.name })}>Review its changes</a>
        </Empty>
      ) : (
        <div class="workspace">
          <aside class="sidebar conflict-list" aria-label="Conflicts">
            <Grid
              label="Conflicts"
              columns={[
                { id: "kept", title: "Kept", width: 100, cell: (row) => <Kept conflict={row} /> },
                {
                  id: "row",
                  title: "Row",
                  width: 120,
                  text: (row: Conflict) => `${row.table} ${row.key ?? row.columns.join(", ")}`,
                  whole: true,
                  grows: true,
                  cell: (row: Conflict) => (
                    <>
                      <span class="muted">{row.table}</span> {row.key ?? row.columns.join(", ")}
                    </>
                  ),
                },
              ]}
              total={total}
              row={list.row}
              current={index}
              onLook={list.look}
              onPick={(_, index) => show(index)}
            />
            <dl class="keys" aria-label="Keyboard">
              <dt>
                <kbd>J</kbd> <kbd>K</kbd>
              </dt>
              <dd>next, previous</dd>
              <dt>
                <kbd>N</kbd>
              </dt>
              <dd>next open</dd>
              <dt>
                <kbd>A</kbd> <kbd>E</kbd> <kbd>T</kbd>
              </dt>
              <dd>keep a side for the row</dd>
              <dt>
                with <kbd>Shift</kbd>
              </dt>
              <dd>for the first open cell</dd>
            </dl>
          </aside>
          <section class="conflict" aria-label="Conflict">
            <div class="heading">
              <h2>
                <small>{conflict?.table}</small> {conflict?.key ?? conflict?.columns.join(", ")}{" "}
                <span class="badge">{conflict?.kind}</span>
              </h2>
              <span class="muted">
                {number(index + 1)} of {number(total)}
              </span>
              <IconButton
                icon="previous"
                label="Previous conflict"
                disabled={index === 0}
                onClick={() => show(index - 1)}
              />
              <IconButton
                icon="next"
                label="Next conflict"
                disabled={index === total - 1}
                onClick={() => show(index + 1)}
              />
            </div>
            {hasChanged && (
              <ChangedNote onAccept={accept}>
                <b>This conflict has changed since you looked,</b> or another has taken its place.
              </ChangedNote>
            )}
            {conflict ? (
              <Sides version={version} conflict={conflict} disabled={hasChanged} onKeep={keep} />
            ) : (
              <Loading what="Reading the conflict" />
            )}
          </section>
        </div>
      )}
    </>
  );
}

function Kept({ conflict }: { conflict: Conflict }) {
  if (conflict.open) return <span class="badge deleted">Open</span>;
  const sides = new Set(conflict.decisions.map(({ kept }) => kept));
  return (
    <span class="badge inserted">
      <Icon name="check" /> {sides.size > 1 ? "mixed" : [...sides][0]}
    </span>
  );
}
