/** The violations of rules that a post would add. */

import { change } from "../../address";
import type { Violation } from "../../api/types";
import { number } from "../../format";

/** What names a violation in the address. One that the account is told nothing of has no name. */
export const nameOf = ({ rule, id }: Violation) => (id ? `${id} ${rule}` : undefined);

interface Props {
  listed: Violation[];
  total: number;
  current: Violation | undefined;
}

export function Violations({ listed, total, current }: Props) {
  return (
    <>
      <h2>Violations</h2>
      <ul class="choices violations" aria-label="Violations">
        {listed.map((violation, index) => (
          <li key={index} aria-current={violation === current}>
            <button
              disabled={!violation.id}
              onClick={() => change({ violation: nameOf(violation), key: null })}
            >
              <span>{violation.rule ?? "A rule"}</span>
              <small>{violation.text}</small>
              {violation === current && <code>{violation.id}</code>}
            </button>
          </li>
        ))}
      </ul>
      {total > listed.length && <p class="muted">And {number(total - listed.length)} more.</p>}
    </>
  );
}
