/** Storage, what holds old rows, and who lags. */

import { href } from "../../address";
import { api } from "../../api/client";
import { useLoad } from "../../api/load";
import type { Health as Report } from "../../api/types";
import { bytes, count, number } from "../../format";
import { Icon } from "../../ui/Icon";
import { Empty, Failure, Loading } from "../../ui/states";
import { Age } from "../../ui/values";
import { Chart } from "./Chart";

export function Health() {
  const { data, error } = useLoad<Report>(api("health"));
  if (error) return <Failure error={error} />;
  if (!data) return <Loading what="Measuring" />;
  const { storage, followers } = data;
  const held = data.held.filter(({ rows }) => rows).toSorted((a, b) => b.rows - a.rows);
  const figures = {
    "All rows": storage.bytes,
    "Current rows": storage.current_bytes,
    History: storage.history_bytes,
    Catalog: storage.catalog_bytes,
  };
  return (
    <div class="page">
      <div class="heading">
        <h1>Health</h1>
      </div>
      <dl class="figures">
        {Object.entries(figures).map(([name, size]) => (
          <div key={name} class="card">
            <dt>{name}</dt>
            <dd>{bytes(size)}</dd>
          </div>
        ))}
      </dl>
      <section class="card">
        <h2>Storage over time</h2>
        {storage.timeline.length ? (
          <Chart points={storage.timeline} />
        ) : (
          <Empty icon="health" title="Nothing is stored yet">
            <p>
              Start with <code>strata import FILE</code>.
            </p>
          </Empty>
        )}
        <ul class="chips" aria-label="Storage of each table">
          {storage.tables.map((table, index) => (
            <li key={index}>
              <b>{table.table}</b> {bytes(table.bytes)}
            </li>
          ))}
        </ul>
      </section>
      <section class="card">
        <h2>What holds old rows</h2>
        <p class="muted">
          {held.length
            ? "These never block compress, but prune has to keep their rows. Reconcile or delete a version, delete a marker, or release a pin to let them go."
            : "No version, marker or pin keeps an old row alive."}
        </p>
        {held.length > 0 && (
          <table class="list" aria-label="What holds old rows">
            <thead>
              <tr>
                <th>Name</th>
                <th>Kind</th>
                <th>Holds</th>
                <th class="numeric">Old rows, about</th>
              </tr>
            </thead>
            <tbody>
              {held.map(({ kind, name, state, moment, rows }, index) => (
                <tr key={index}>
                  <th scope="row">
                    {kind === "version" ? (
                      <a href={href("versions", { find: name })}>{name}</a>
                    ) : (
                      name
                    )}
                  </th>
                  <td>{kind}</td>
                  <td>
                    state {state}, from <Age of={moment} />
                  </td>
                  <td class="numeric" data-label="Old rows">
                    {number(rows)} <meter max={held[0]?.rows} value={rows} aria-hidden="true" />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        )}
      </section>
      <section class="card">
        <h2>Replicas, publications and working copies</h2>
        {followers.length ? (
          <table class="list" aria-label="Followers">
            <thead>
              <tr>
                <th>Name</th>
                <th>Kind</th>
                <th>Follows</th>
                <th>Last updated</th>
                <th>Lag</th>
              </tr>
            </thead>
            <tbody>
              {followers.map((follower, index) => (
                <tr key={index}>
                  <th scope="row">
                    {follower.name}
                    {follower.holder !== follower.name && (
                      <div class="muted">{follower.holder}</div>
                    )}
                  </th>
                  <td>{follower.kind.replace("-", " ")}</td>
                  <td data-label="Follows">{follower.version}</td>
                  <td data-label="Updated">
                    <Age of={follower.updated} />
                  </td>
                  <td class="wide">
                    {follower.behind_since ? (
                      <>
                        <span class="badge warn">
                          <Icon name="clock" /> {count(follower.states_behind, "state")},{" "}
                          {count(follower.rows_behind, "row")}
                        </span>{" "}
                        <span class="muted">
                          since <Age of={follower.behind_since} />
                        </span>
                      </>
                    ) : (
                      <span class="badge inserted">
                        <Icon name="check" /> Up to date
                      </span>
                    )}
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        ) : (
          <p class="muted">
            Nothing follows this database. Start with <code>strata sync</code>,{" "}
            <code>strata publish</code> or <code>strata checkout</code>.
          </p>
        )}
      </section>
    </div>
  );
}
