/** The time slider: one stop for each state of a version. */

import { useEffect, useRef, useState } from "preact/hooks";
import { adjust, change, href, step, useAddress } from "../../address";
import { api } from "../../api/client";
import { useFollowing } from "../../api/follow";
import { useLoad } from "../../api/load";
import type { Log, Version } from "../../api/types";
import { write } from "../../api/write";
import { moment, sum } from "../../format";
import { useSession } from "../../session";
import { ask, Dialog, Field } from "../../ui/Dialog";
import { IconButton } from "../../ui/Icon";
import { tell } from "../../ui/toasts";
import { Tally } from "../../ui/values";
import { Stops } from "./Stops";

/** The stops on the slider at one time. A longer history is stepped through in such stretches. */
const STOPS = 1000;
const PLAY_STEP_MS = 900;

interface Props {
  version: Version;
  state: number | undefined;
  isPast: boolean;
}

export function Timeline({ version, state, isPast }: Props) {
  const { params } = useAddress();
  const canMark = useSession().role !== "reader";
  const [offset, setOffset] = useState(0);
  const [isPlaying, setPlaying] = useState(false);
  /** Whether the slider is in the middle of a drag, or of a key being held. */
  const isSliding = useRef(false);
  const release = () => (isSliding.current = false);
  useFollowing(api("markers"));
  const log = useLoad<Log>(api("log", { at: version.name, offset, limit: STOPS }), version.name);
  const stops = log.data?.states.toReversed() ?? [];
  const index = stops.findLastIndex(({ id }) => id <= (state ?? Infinity));
  const here = stops[index];
  const hasEarlier = offset + stops.length < (log.data?.total ?? 0);
  const isLast = offset === 0 && index === stops.length - 1;

  // Stretches overlap by two stops, so that there is always one to step to on either side.
  const shift = log.loading
    ? 0
    : index <= 0 && hasEarlier
      ? 1
      : offset > 0 && index === stops.length - 1
        ? -1
        : 0;
  useEffect(() => {
    if (shift) setOffset(Math.max(0, offset + shift * (STOPS - 3)));
  }, [shift, offset]);

  // The newest state has no `at`, so that a link to it goes on showing the newest.
  const atOf = (index: number) =>
    offset === 0 && index === stops.length - 1 ? undefined : stops[index]?.id;
  const stopAt = (index: number) => stops[index] && step({ at: atOf(index) }, isSliding.current);
  const next = atOf(index + 1);
  useEffect(() => {
    if (!isPlaying) return;
    if (isLast) return setPlaying(false);
    const timer = setTimeout(() => adjust({ at: next }), PLAY_STEP_MS);
    return () => clearTimeout(timer);
  }, [isPlaying, isLast, next]);

  if (log.error) return <span class="muted">{log.error.message}</span>;
  if (!stops.length) return <div class="timeline" />;
  const previous = stops[index - 1];
  const refOf = (id: number) => `${version.name}@${id}`;
  return (
    <div class="timeline">
      <div class="steps">
        <IconButton
          icon="previous"
          label="Earlier"
          disabled={!previous}
          onClick={() => stopAt(index - 1)}
        />
        <IconButton
          icon={isPlaying ? "pause" : "play"}
          label={isPlaying ? "Pause" : "Play the history"}
          onClick={() => {
            if (isLast) stopAt(0);
            setPlaying(!isPlaying);
          }}
        />
        <IconButton icon="next" label="Later" disabled={isLast} onClick={() => stopAt(index + 1)} />
      </div>
      <div class="slider">
        <Stops states={stops} />
        <input
          type="range"
          aria-label="Moment"
          aria-valuetext={here && `State ${here.id}, ${moment(here.moment)}`}
          min={0}
          max={stops.length - 1}
          value={Math.max(0, index)}
          onInput={(event) => {
            stopAt(event.currentTarget.valueAsNumber);
            isSliding.current = true;
          }}
          onPointerUp={release}
          onKeyUp={release}
          onBlur={release}
        />
      </div>
      <div class="now" aria-live="polite">
        {here && (
          <>
            <div>
              <span class={isLast ? "badge" : "badge warn"}>{isLast ? "Latest" : "Past"}</span>{" "}
              <b>{moment(here.moment)}</b>
            </div>
            <div class="muted" title={here.message}>
              {previous && sum(here) > 0 && (
                <a
                  href={href("review", {
                    from: refOf(previous.id),
                    to: refOf(here.id),
                    view: params.view,
                  })}
                  title="See what changed"
                >
                  <Tally of={here} />
                </a>
              )}{" "}
              State {here.id} · {here.author} · {here.message}
            </div>
          </>
        )}
      </div>
      <div class="steps">
        <IconButton
          icon="clock"
          label="Go to a date and time"
          onClick={() => ask(<MomentDialog />)}
        />
        {canMark && here && (
          <IconButton
            icon="marker"
            label="Set a marker here"
            onClick={() => ask(<MarkerDialog at={refOf(here.id)} />)}
          />
        )}
        <button disabled={!isPast} onClick={() => change({ at: null })}>
          Now
        </button>
      </div>
    </div>
  );
}

function MomentDialog() {
  // A state shows its moment to the second, and lies somewhere within that second.
  const endOfSecond = (moment: string) =>
    new Date(moment).toISOString().replace(".000Z", ".999999Z");
  return (
    <Dialog
      title="Go to a date and time"
      action="Go"
      onSubmit={({ moment = "" }) => change({ at: endOfSecond(moment) })}
    >
      <Field label="Date and time" help="In your own time zone.">
        <input type="datetime-local" name="moment" step={1} required />
      </Field>
    </Dialog>
  );
}

function MarkerDialog({ at }: { at: string }) {
  return (
    <Dialog
      title="Set a marker"
      action="Set marker"
      onSubmit={({ name }) =>
        write("POST", api("markers"), { name, at }).then(() => tell(`Marked ${at} as ${name}.`))
      }
    >
      <Field label="Name" help={`It names ${at}, and keeps that state from being pruned.`}>
        <input name="name" required />
      </Field>
    </Dialog>
  );
}
