/** The version tree. */

import { adjust, href, useAddress } from "../../address";
import { api } from "../../api/client";
import { useLoad } from "../../api/load";
import type { Distance, VersionStatus } from "../../api/types";
import { count, sum } from "../../format";
import { useSession } from "../../session";
import { ask } from "../../ui/Dialog";
import { Icon, IconButton } from "../../ui/Icon";
import { Empty, Failure, Loading } from "../../ui/states";
import { Age, Tally } from "../../ui/values";
import { AlterDialog, CreateDialog, DeleteDialog } from "./actions";
import { ReconcileAllDialog, ReconcileDialog } from "./merging";

export const useStatuses = () => useLoad<{ versions: VersionStatus[] }>(api("versions"));

export const changesIn = (distance: Distance) => sum(distance) + distance.schema_changes;

export function Versions() {
  const { find = "" } = useAddress().params;
  const isEditor = useSession().role !== "reader";
  const { data, error } = useStatuses();
  if (error) return <Failure error={error} />;
  if (!data) return <Loading what="Comparing the versions with their parents" />;
  const { versions } = data;
  const matches = ({ name, owner, description }: VersionStatus) =>
    `${name} ${owner} ${description}`.toLowerCase().includes(find.toLowerCase());
  return (
    <div class="page">
      <div class="heading">
        <h1>Versions</h1>
        <input
          type="search"
          aria-label="Find versions"
          placeholder="Find by name or owner"
          value={find}
          onInput={(event) => adjust({ find: event.currentTarget.value || null })}
        />
        {isEditor && (
          <>
            <button disabled={versions.length < 2} onClick={() => ask(<ReconcileAllDialog />)}>
              <Icon name="reconcile" /> Reconcile all
            </button>
            <button class="primary" onClick={() => ask(<CreateDialog versions={versions} />)}>
              <Icon name="plus" /> New version
            </button>
          </>
        )}
      </div>
      <div class="card">
        <table class="list versions">
          <thead>
            <tr>
              <th>Version</th>
              <th>Owner</th>
              <th>Created</th>
              <th title="Changes that have not been posted">Ahead</th>
              <th title="Changes of the parent that have not been reconciled">Behind</th>
              <th>Status</th>
              <th aria-label="Actions" />
            </tr>
          </thead>
          <tbody>
            {versions.map(
              (version, index) =>
                matches(version) && (
                  <Line
                    key={version.name}
                    version={version}
                    branches={find ? [] : branches(versions, index)}
                  />
                ),
            )}
          </tbody>
        </table>
        {!versions.some(matches) && (
          <Empty icon="versions" title="No version matches">
            <p>Try fewer letters.</p>
          </Empty>
        )}
        {versions.length === 1 && (
          <Empty icon="versions" title="There is only default">
            <p>Create a version to edit in isolation, and post it once it has been reviewed.</p>
          </Empty>
        )}
      </div>
    </div>
  );
}

/** For each level above a version, whether the tree's line goes on below it. */
function branches(versions: VersionStatus[], index: number): boolean[] {
  return Array.from({ length: versions[index]?.depth ?? 0 }, (_, level) => {
    return (
      versions.find(({ depth }, other) => other > index && depth <= level + 1)?.depth === level + 1
    );
  });
}

function Changes({ of }: { of: Distance }) {
  return (
    <>
      {(sum(of) > 0 || !of.schema_changes) && <Tally of={of} />}{" "}
      {of.schema_changes > 0 && (
        <span class="badge">{count(of.schema_changes, "schema change")}</span>
      )}
    </>
  );
}

function Status({ version }: { version: VersionStatus }) {
  if (version.conflicts) {
    return (
      <a class="badge deleted" href={href("conflicts", { version: version.name })}>
        <Icon name="conflicts" /> {count(version.conflicts, "conflict")}
      </a>
    );
  }
  if (changesIn(version.ahead)) return <span class="badge inserted">Ready to post</span>;
  return <span class="badge">{changesIn(version.behind) ? "Behind" : "Up to date"}</span>;
}

function Line({ version, branches }: { version: VersionStatus; branches: boolean[] }) {
  const { name, parent, ahead, behind } = version;
  return (
    <tr>
      <th scope="row" class="tree" style={{ paddingLeft: `${16 + branches.length * 20}px` }}>
        {branches.map((goesOn, level) => (
          <i
            key={level}
            class={`${goesOn ? "through" : ""} ${level === branches.length - 1 ? "elbow" : ""}`}
            style={{ left: `${22 + level * 20}px` }}
          />
        ))}
        <a href={href("map", { version: name })}>{name}</a>{" "}
        {version.visibility !== "public" && (
          <span class="badge">
            <Icon name="lock" /> {version.visibility}
          </span>
        )}
        {version.description && <div class="muted">{version.description}</div>}
      </th>
      <td data-label="Owner">{version.owner}</td>
      <td data-label="Created">
        <Age of={version.created} />
      </td>
      <td data-label="Ahead">{parent && <Changes of={ahead} />}</td>
      <td data-label="Behind">
        {parent &&
          (changesIn(behind) ? (
            <a href={href("review", { from: name, to: parent, ancestor: true })}>
              <Changes of={behind} />
            </a>
          ) : (
            <Changes of={behind} />
          ))}
      </td>
      <td>{parent && <Status version={version} />}</td>
      <td class="wide">
        <div class="actions">
          {parent && (
            <>
              <a class="button" href={href("review", { version: name })}>
                {version.may_post && changesIn(ahead) ? "Review and post" : "Review"}
              </a>
              <button
                disabled={!version.may_edit || !changesIn(behind)}
                onClick={() => ask(<ReconcileDialog version={version} asks />)}
              >
                Reconcile
              </button>
            </>
          )}
          <IconButton
            icon="edit"
            label={`Settings of ${name}`}
            disabled={!version.may_alter}
            onClick={() => ask(<AlterDialog version={version} />)}
          />
          <IconButton
            icon="trash"
            label={`Delete ${name}`}
            disabled={!version.may_alter || !parent}
            onClick={() => ask(<DeleteDialog version={version} />)}
          />
        </div>
      </td>
    </tr>
  );
}
