/** What posting a version would write to its parent, resolutions included. */

import { go, href } from "../../address";
import { api } from "../../api/client";
import { useFollowing } from "../../api/follow";
import { useLoad } from "../../api/load";
import type { Diff, PostedDiff, Selection, Version } from "../../api/types";
import { count, countsInWords, number, sum } from "../../format";
import { ChangedNote } from "../../ui/changed";
import { ask } from "../../ui/Dialog";
import { Icon } from "../../ui/Icon";
import { Empty, Failure, Loading, Note } from "../../ui/states";
import { VersionPicker } from "../../ui/values";
import { PostDialog } from "../versions/merging";
import { changedTables, Differences } from "./Differences";
import { DownloadButton } from "./DownloadButton";
import { useProgress } from "./progress";

export function VersionReview({ versions, version }: { versions: Version[]; version: Version }) {
  const { name } = version;
  const asked = { to: name, as_posted: true };
  const { data: diff, error } = useLoad<PostedDiff>(api("diff", asked));
  // A resolution changes the review, and makes no state.
  useFollowing(api(["versions", name, "conflicts"], { limit: 0 }));
  const { picks, outdated, isCurrent, pick, accept, forget } = useProgress(name, diff);
  const parent = diff?.parent ?? version.parent;
  const sides = { ...asked, expect: diff?.seen };
  const tables = diff ? changedTables(diff) : [];
  const picked = diff ? picks.size(diff) : 0;

  const post = ({ seen }: PostedDiff) =>
    ask(
      <PostDialog
        version={{ ...version, parent }}
        seen={seen}
        selection={picked ? picks.selection : undefined}
        onPosted={forget}
      />,
    );

  return (
    <>
      <div class="toolbar">
        <VersionPicker
          versions={versions.filter(({ parent }) => parent)}
          value={name}
          onPick={(version) => go("review", { version })}
        />
        <span class="muted grow">
          <span class="spacious">
            What a post writes to <b>{parent}</b> ·{" "}
          </span>
          <a href={href("review", { from: parent, to: name })}>Compare others</a>
        </span>
        {!!diff?.conflicts && (
          <a class="button warning" href={href("conflicts", { version: name })}>
            <Icon name="conflicts" /> <span class="spacious">Resolve</span>{" "}
            {count(diff.conflicts, "conflict")}
          </a>
        )}
        {diff && tables.length > 0 && (
          <>
            <DownloadButton diff={diff} sides={sides} />
            {version.may_post && (
              <button
                class="primary"
                disabled={!isCurrent || diff.conflicts > 0 || (!picked && !!diff.violations)}
                onClick={() => post(diff)}
              >
                <Icon name="post" /> {picked ? `Post ${number(picked)} selected` : "Post all"}
              </button>
            )}
          </>
        )}
      </div>
      {diff && outdated && (
        <ChangedNote onAccept={accept}>
          <b>{name} has changed since you looked.</b>{" "}
          <News before={outdated.accepted} now={diff} unticked={outdated.unticked} />
        </ChangedNote>
      )}
      {!!diff?.conflicts && (
        <Note tone="info">
          Nothing can be posted until the conflicts are resolved, and that may change these rows.
          What you tick is kept meanwhile.
        </Note>
      )}
      {!!diff?.violations && (
        <Note tone="bad">
          <b>
            This would add {count(diff.violations, "violation")} of the rules to {parent}.
          </b>{" "}
          Correct the rows, accept an exception with <code>strata rule accept</code>, or tick only
          the changes that break no rule.
        </Note>
      )}
      {error ? (
        <Failure error={error} />
      ) : !diff ? (
        <Loading what="Comparing" />
      ) : tables.length ? (
        <Differences
          diff={diff}
          sides={sides}
          picks={version.may_post ? picks : undefined}
          onPicks={pick}
        />
      ) : (
        <Empty icon="check" title={`${name} has nothing to post`}>
          <p>
            <a href={href("map", { version: parent })}>See {parent} on the map</a>, or{" "}
            <a href={href("review")}>review another version</a>.
          </p>
        </Empty>
      )}
    </>
  );
}

function News(props: { before: PostedDiff; now: PostedDiff; unticked: Selection }) {
  const { before, now } = props;
  const sides = { from: before.to_ref, to: now.to_ref };
  const isEdited = sides.from !== sides.to;
  const edits = useLoad<Diff>(isEdited ? api("diff", sides) : null).data;
  const unticked = props.unticked.flatMap(
    ({ table, keys }) => keys?.map((key) => `${table} ${key}`) ?? `all of ${table}`,
  );
  return (
    <>
      {before.parent !== now.parent
        ? `It now posts to ${now.parent}, not to ${before.parent}. `
        : !isEdited && `${now.parent} has been edited, or a conflict decided. `}
      {edits && (
        <>
          <a href={href("review", sides)}>
            {sum(edits) ? countsInWords(edits) : "See what changed"}
          </a>
          .{" "}
        </>
      )}
      {unticked.length > 0 && `No longer ticked: ${unticked.join(", ")}.`}
    </>
  );
}
