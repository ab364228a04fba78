/** A version's unposted changes, or the differences between any two references. */

import { useState } from "preact/hooks";
import { go, href, useAddress } from "../../address";
import { api } from "../../api/client";
import { named, useLoad, useVersions } from "../../api/load";
import type { Conflicts, Diff, Version } from "../../api/types";
import { count, sum } from "../../format";
import { ask, fieldsOf, Tick } from "../../ui/Dialog";
import { DownloadDialog } from "../../ui/DownloadDialog";
import { Icon, IconButton } from "../../ui/Icon";
import { Empty, Failure, Loading } from "../../ui/states";
import { Tally, VersionPicker } from "../../ui/values";
import { PostDialog } from "../versions/actions";
import { changesIn, useStatuses } from "../versions/Versions";
import { Differences } from "./Differences";
import { Picks } from "./picks";

export function Review() {
  const { params } = useAddress();
  const { data: versions, error } = useVersions();
  if (error) return <Failure error={error} />;
  if (!versions) return <Loading what="Reading the versions" />;
  const { from, to } = params;
  if (from && to)
    return (
      <Comparison
        key={`${from} ${to}`}
        versions={versions}
        from={from}
        to={to}
        ancestor={!!params.ancestor}
      />
    );
  const version = named(versions, params.version);
  if (!version?.parent) return <Queue />;
  return (
    <Comparison
      key={version.name}
      versions={versions}
      version={version}
      from={version.parent}
      to={version.name}
      ancestor
    />
  );
}

/** The versions that have something to review. */
function Queue() {
  const { data, error } = useStatuses();
  if (error) return <Failure error={error} />;
  if (!data) return <Loading what="Looking for unposted changes" />;
  const waiting = data.versions.filter(({ parent, ahead }) => parent && changesIn(ahead));
  return (
    <Empty
      icon="review"
      title={waiting.length ? "Choose a version to review" : "No version has unposted changes"}
    >
      <div class="queue">
        {waiting.map(({ name, owner, ahead }) => (
          <a key={name} class="card" href={href("review", { version: name })}>
            <b>{name}</b>
            <span class="muted grow">{owner}</span>
            <Tally of={ahead} />
          </a>
        ))}
      </div>
      <a href={href("review", { from: "default", to: "default" })}>
        Compare any two versions or moments
      </a>
    </Empty>
  );
}

interface Props {
  versions: Version[];
  /** The version under review, if this is not a free comparison. */
  version?: Version;
  from: string;
  to: string;
  ancestor: boolean;
}

function Comparison({ versions, version, from, to, ancestor }: Props) {
  const [picks, setPicks] = useState(new Picks());
  const { data, error } = useLoad<Diff>(api("diff", { from, to, common_ancestor: ancestor }));
  const conflicts = useLoad<Conflicts>(
    version ? api(["versions", version.name, "conflicts"], { limit: 0 }) : null,
  ).data?.conflicts;
  const diff = data && {
    ...data,
    tables: data.tables.filter((table) => sum(table) + table.schema_changes.length),
  };
  const picked = diff ? picks.size(diff) : 0;

  function post(version: Version, diff: Diff) {
    const all = diff.tables.reduce(
      (all, table) => all + sum(table) + table.schema_changes.length,
      0,
    );
    const what = picked ? count(picked, "selected change") : count(all, "change");
    const selection = picked ? picks.selection : undefined;
    ask(
      <PostDialog
        version={version}
        seen={diff.to}
        what={what}
        selection={selection}
        onPosted={() => setPicks(new Picks())}
      />,
    );
  }

  return (
    <>
      <div class="toolbar">
        {version ? (
          <>
            <VersionPicker
              versions={versions.filter(({ parent }) => parent)}
              value={version.name}
              onPick={(version) => go("review", { version })}
            />
            <span class="muted grow">
              <span class="spacious">
                Changes not yet posted to <b>{from}</b> ·{" "}
              </span>
              <a href={href("review", { from, to })}>Compare others</a>
            </span>
          </>
        ) : (
          <References versions={versions} from={from} to={to} ancestor={ancestor} />
        )}
        {!!conflicts && (
          <a class="button warning" href={href("conflicts", { version: to })}>
            <Icon name="conflicts" /> <span class="spacious">Resolve</span>{" "}
            {count(conflicts, "conflict")}
          </a>
        )}
        {!!diff?.tables.length && (
          <>
            <button aria-label="Download" onClick={() => ask(<Download diff={diff} />)}>
              <Icon name="download" /> <span class="spacious">Download</span>
            </button>
            {version?.may_post && (
              <button class="primary" onClick={() => post(version, diff)}>
                <Icon name="post" />{" "}
                {picked ? `Post ${picked.toLocaleString()} selected` : "Post all"}
              </button>
            )}
          </>
        )}
      </div>
      {error ? (
        <Failure error={error}>
          <p>
            A reference is a version’s name, alone or with <code>@</code> and a marker, a state or a
            date.
          </p>
        </Failure>
      ) : !diff ? (
        <Loading what="Comparing" />
      ) : diff.tables.length ? (
        <Differences diff={diff} picks={version?.may_post ? picks : undefined} onPicks={setPicks} />
      ) : version ? (
        <Empty icon="check" title={`${version.name} has nothing to post`}>
          <p>
            <a href={href("map", { version: from })}>See {from} on the map</a>, or{" "}
            <a href={href("review")}>review another version</a>.
          </p>
        </Empty>
      ) : (
        <Empty icon="review" title="There are no differences">
          <p>
            Name two versions above. For a moment in the past, add <code>@</code> and a marker, a
            state or a date, as in <code>default@2026-12-31</code>.
          </p>
        </Empty>
      )}
    </>
  );
}

function References({ versions, from, to, ancestor }: Props) {
  const markers = useLoad<{ markers: { name: string }[] }>(api("markers")).data?.markers ?? [];
  const offers = [
    ...versions.map(({ name }) => name),
    ...markers.map(({ name }) => `default@${name}`),
  ];
  return (
    <form
      class="references grow"
      onSubmit={(event) => {
        event.preventDefault();
        go("review", fieldsOf(event.currentTarget));
      }}
    >
      <label class="inline">
        <span>From</span>
        <input name="from" list="references" required defaultValue={from} spellcheck={false} />
      </label>
      <IconButton
        icon="swap"
        label="Swap"
        onClick={() => go("review", { from: to, to: from, ancestor })}
      />
      <label class="inline">
        <span>To</span>
        <input name="to" list="references" required defaultValue={to} spellcheck={false} />
      </label>
      <datalist id="references">
        {offers.map((offer) => (
          <option key={offer} value={offer} />
        ))}
      </datalist>
      <label class="tick" title="Only what To has changed since the two parted">
        <input type="checkbox" name="ancestor" value="true" defaultChecked={ancestor} />
        Since the ancestor
      </label>
      <button>Compare</button>
    </form>
  );
}

function Download({ diff }: { diff: Diff }) {
  return (
    <DownloadDialog
      title="Download the differences"
      name="differences"
      path={["diff", "export"]}
      params={{ from: diff.from_ref, to: diff.to_ref }}
    >
      <label class="field">
        <span>Tables</span>
        <select name="table">
          {diff.tables.length > 1 && <option value="">All (GeoPackage, Excel or SQLite)</option>}
          {diff.tables.map(({ table }) => (
            <option key={table} value={table}>
              {table}
            </option>
          ))}
        </select>
      </label>
      <Tick name="before">Add the old values of updated rows</Tick>
    </DownloadDialog>
  );
}
