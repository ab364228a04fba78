/** A version's unposted changes, or the differences between any two references. */

import { go, href, useAddress } from "../../address";
import { api } from "../../api/client";
import { named, useLoad, useVersions } from "../../api/load";
import type { Diff, Markers, Version } from "../../api/types";
import { fieldsOf } from "../../ui/Dialog";
import { IconButton } from "../../ui/Icon";
import { Empty, Failure, Loading } from "../../ui/states";
import { Tally } from "../../ui/values";
import { changesIn, useStatuses } from "../versions/Versions";
import { changedTables, Differences } from "./Differences";
import { DownloadButton } from "./DownloadButton";
import { VersionReview } from "./VersionReview";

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
  return <VersionReview key={version.name} versions={versions} version={version} />;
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
  from: string;
  to: string;
  ancestor: boolean;
}

function Comparison(props: Props) {
  const { from, to, ancestor } = props;
  const { data: diff, error } = useLoad<Diff>(api("diff", { from, to, common_ancestor: ancestor }));
  const sides = { from: diff?.from_ref, to: diff?.to_ref };
  const differs = diff && changedTables(diff).length > 0;
  return (
    <>
      <div class="toolbar">
        <References {...props} />
        {differs && <DownloadButton diff={diff} sides={sides} />}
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
      ) : differs ? (
        <Differences diff={diff} sides={sides} />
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
  const markers = useLoad<Markers>(api("markers")).data?.markers ?? [];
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
