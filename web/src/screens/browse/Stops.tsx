/** The ticks and markers along the time slider. */

import { useRef } from "preact/hooks";
import { change } from "../../address";
import type { Log } from "../../api/types";
import { ask, Dialog, Field } from "../../ui/Dialog";
import { Icon } from "../../ui/Icon";
import { useSize } from "../../ui/size";

const MOST_TICKS = 80;
/** The pixels that a marker's flag takes at most. Markers that are closer share one. */
const FLAG = 100;

export function Stops({ states }: { states: Log["states"] }) {
  const track = useRef<HTMLDivElement>(null);
  const { width } = useSize(track);
  const leftOf = (index: number) => (width * index) / Math.max(1, states.length - 1);
  const flags: { left: number; names: string[] }[] = [];
  for (const [index, { markers }] of states.entries()) {
    const last = flags.at(-1);
    if (last && leftOf(index) - last.left < FLAG) last.names.push(...markers);
    else if (markers.length) flags.push({ left: leftOf(index), names: [...markers] });
  }
  return (
    <div class="stops" ref={track}>
      {states.length <= MOST_TICKS &&
        states.map(({ id }, index) => <i key={id} style={{ left: `${leftOf(index)}px` }} />)}
      {flags.map(({ left, names }) => (
        <button
          key={names[0]}
          style={{ left: `${left}px` }}
          title={names.join(", ")}
          onClick={() =>
            names.length > 1 ? ask(<MarkersDialog names={names} />) : change({ at: names[0] })
          }
        >
          <Icon name="marker" />
          <span>{names.length > 1 ? `${names.length} markers` : names[0]}</span>
        </button>
      ))}
    </div>
  );
}

function MarkersDialog({ names }: { names: string[] }) {
  return (
    <Dialog title="Go to a marker" action="Go" onSubmit={change}>
      <Field label="Marker">
        <select name="at">
          {names.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </Field>
    </Dialog>
  );
}
