/** Loading a package, and the batches that earlier ones left. */

import { Fragment } from "preact";
import { change, href, useAddress } from "../../address";
import { api } from "../../api/client";
import { useFollowing } from "../../api/follow";
import { useLoad } from "../../api/load";
import type { Batch, Batches, Log } from "../../api/types";
import { write } from "../../api/write";
import { bytes, count, number } from "../../format";
import { useSession } from "../../session";
import { ask } from "../../ui/Dialog";
import { Icon, IconButton } from "../../ui/Icon";
import { Empty, Failure, Loading, ProblemNote } from "../../ui/states";
import { useAction } from "../../ui/toasts";
import { Age, Tally } from "../../ui/values";
import { lastCommit } from "./Package";
import { Report } from "./Report";
import { RevertDialog } from "./RevertDialog";
import { Upload } from "./Upload";

const LISTED = 50;

export function Deliveries() {
  const { params } = useAddress();
  const session = useSession();
  const mayLoad = session.role !== "reader" && session.all_tables;
  const offset = Math.max(0, Math.floor(Number(params.skip)) || 0);
  const url = api("batches", { offset, limit: LISTED });
  const { data, error } = useLoad<Batches>(url, "batches");
  useFollowing(url);
  const isOpen = (batch: Batch) => String(batch.batch) === params.batch;
  return (
    <div class="page">
      <div class="heading">
        <h1>Deliveries</h1>
      </div>
      {mayLoad && <Upload />}
      <div class="heading">
        <h2>Batches</h2>
        {data && data.total > LISTED && (
          <>
            <span class="muted">
              {number(offset + 1)} to {number(offset + data.batches.length)} of {number(data.total)}
            </span>
            <IconButton
              icon="previous"
              label="Newer batches"
              disabled={!offset}
              onClick={() => change({ skip: Math.max(0, offset - LISTED), batch: null })}
            />
            <IconButton
              icon="next"
              label="Older batches"
              disabled={offset + LISTED >= data.total}
              onClick={() => change({ skip: offset + LISTED, batch: null })}
            />
          </>
        )}
      </div>
      <div class="card">
        {params.batch && data && !data.batches.some(isOpen) && <Details id={params.batch} />}
        {error ? (
          <Failure error={error} />
        ) : !data ? (
          <Loading what="Reading the batches" />
        ) : !data.total ? (
          <Empty icon="deliveries" title="Nothing has been delivered yet">
            <p>
              Each package that is loaded, here or with <code>strata load</code>, leaves a batch.
            </p>
          </Empty>
        ) : (
          <table class="list batches" aria-label="Batches">
            <thead>
              <tr>
                <th>Package</th>
                <th>Outcome</th>
                <th>Rows</th>
                <th>Version</th>
                <th>Submitter</th>
                <th>Started</th>
                <th aria-label="Actions" />
              </tr>
            </thead>
            <tbody>
              {data.batches.map((batch) => (
                <Fragment key={batch.batch}>
                  <tr aria-current={isOpen(batch)}>
                    <th scope="row">
                      <button
                        class="link opener"
                        aria-expanded={isOpen(batch)}
                        onClick={() => change({ batch: isOpen(batch) ? null : batch.batch })}
                      >
                        <Icon name="next" /> <span class="muted">{batch.batch}</span>{" "}
                        {batch.package}
                      </button>
                    </th>
                    <td>
                      <Verdict batch={batch} />
                    </td>
                    <td>
                      {batch.error_count ? (
                        count(batch.error_count, "check error")
                      ) : (
                        <Tally of={batch} />
                      )}
                    </td>
                    <td data-label="Version">{batch.version}</td>
                    <td data-label="Submitter">{batch.submitter}</td>
                    <td>
                      <Age of={batch.started} />
                    </td>
                    <td>{mayLoad && <Actions batch={batch} />}</td>
                  </tr>
                  {isOpen(batch) && (
                    <tr class="opened">
                      <td colSpan={7} class="wide">
                        <Details id={String(batch.batch)} />
                      </td>
                    </tr>
                  )}
                </Fragment>
              ))}
            </tbody>
          </table>
        )}
      </div>
    </div>
  );
}

function Actions({ batch }: { batch: Batch }) {
  const { busy, run } = useAction();
  const id = batch.batch ?? 0;
  const cancel = () => write("POST", api(["batches", id, "cancel"]), {});
  return (
    <div class="actions">
      {batch.outcome === "running" && (
        <button disabled={busy} onClick={() => run(cancel)}>
          <Icon name="close" /> Stop
        </button>
      )}
      {batch.status && !isTakenBack(batch) && (
        <button onClick={() => ask(<RevertDialog batch={id} name={batch.package} />)}>
          <Icon name="undo" /> Revert
        </button>
      )}
    </div>
  );
}

const isTakenBack = ({ status }: Batch) => status === "reverted" || status === "turned-down";

function Verdict({ batch }: { batch: Batch }) {
  const status = batch.status?.replace("-", " ");
  if (isTakenBack(batch))
    return (
      <span class="badge">
        <Icon name="undo" /> {status}
      </span>
    );
  if (batch.outcome === "committed")
    return (
      <span class={batch.status === "posted" ? "badge inserted" : "badge updated"}>
        <Icon name="check" /> committed{status && `, ${status}`}
      </span>
    );
  if (batch.outcome === "running")
    return (
      <span class="badge warn">
        <Icon name="clock" /> running
      </span>
    );
  return (
    <span class="badge deleted">
      <Icon name="close" /> {batch.outcome}
    </span>
  );
}

function Details({ id }: { id: string }) {
  const { data: batch, error } = useLoad<Batch>(api(["batches", id]));
  const to = batch?.state === undefined ? null : `${batch.version}@${batch.state}`;
  const previous = useLoad<Log>(to && api("log", { at: to, limit: 2 })).data?.states[1];
  const answer = lastCommit.use();
  if (!batch) return error ? <ProblemNote error={error} /> : <Loading what="Reading the batch" />;
  const facts = [
    `Batch ${id}`,
    batch.commit_type,
    batch.format && `format ${batch.format}`,
    batch.facility && `facility ${batch.facility}`,
    batch.unchanged && `${count(batch.unchanged, "row")} unchanged`,
    batch.skipped && `${count(batch.skipped, "row")} skipped`,
  ];
  return (
    <div class="report">
      <p>
        {facts.filter(Boolean).join(" · ")}
        {previous && (
          <>
            {" · "}
            <a href={href("review", { from: `${batch.version}@${previous.id}`, to })}>
              See what it changed
            </a>
          </>
        )}
      </p>
      <Report batch={answer && answer.batch === batch.batch ? answer : batch} />
      {batch.files.map(({ name, size, sha256 }) => (
        <small key={name} class="muted">
          {name} · {bytes(size)} · SHA-256 {sha256}
        </small>
      ))}
    </div>
  );
}
