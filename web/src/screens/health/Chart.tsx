import { useRef, useState } from "preact/hooks";
import type { Health } from "../../api/types";
import { bytes, count, moment } from "../../format";
import { useSize } from "../../ui/size";

const [HEIGHT, LEFT, TOP, BOTTOM] = [190, 60, 10, 24];

/** A round step that parts a range into at most four. */
function stepFor(range: number): number {
  const power = 10 ** Math.floor(Math.log10(range / 4));
  return power * ([1, 2, 5].find((factor) => factor * power * 4 >= range) ?? 10);
}

/** Storage against time, as steps. */
export function Chart({ points }: { points: Health["storage"]["timeline"] }) {
  const frame = useRef<HTMLDivElement>(null);
  const { width } = useSize(frame);
  const [pointer, setPointer] = useState<number>();
  const [first, last] = [points[0], points.at(-1)];
  const [start, end] = [Date.parse(first?.moment ?? ""), Date.parse(last?.moment ?? "")];
  const most = Math.max(4, ...points.map((point) => point.bytes));
  const step = stepFor(most);
  const levels = Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
  const x = (text: string) =>
    LEFT + ((width - LEFT - 16) * (Date.parse(text) - start)) / (end - start || 1);
  const y = (value: number) =>
    HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * value) / (levels.at(-1) ?? 1);
  const line = `M${LEFT} ${y(0)}${points.map((point) => `H${x(point.moment)}V${y(point.bytes)}`).join("")}H${width}`;
  const shown = points.findLast((point) => x(point.moment) <= (pointer ?? Infinity)) ?? first;
  return (
    <div ref={frame} class="chart">
      {first && last && shown && width > 0 && (
        <>
          <svg
            width={width}
            height={HEIGHT}
            role="img"
            aria-label={`Storage grew from ${bytes(first.bytes)} to ${bytes(last.bytes)}`}
            onPointerMove={(event) => setPointer(event.offsetX)}
            onPointerLeave={() => setPointer(undefined)}
          >
            {levels.map((level) => (
              <g key={level}>
                <path class="level" d={`M${LEFT} ${y(level)}H${width}`} />
                <text x={LEFT - 8} y={y(level) + 4} text-anchor="end">
                  {bytes(level)}
                </text>
              </g>
            ))}
            <path class="area" d={`${line}V${y(0)}z`} />
            <path class="line" d={line} />
            <circle cx={x(shown.moment)} cy={y(shown.bytes)} r={4} />
            <text x={width > 480 ? LEFT : 0} y={HEIGHT - 4}>
              {moment(first.moment)}
            </text>
            <text x={width} y={HEIGHT - 4} text-anchor="end">
              {moment(last.moment)}
            </text>
          </svg>
          <p class="muted">
            By state {shown.state}, {moment(shown.moment)}: <b>{bytes(shown.bytes)}</b> in{" "}
            {count(shown.rows, "row state")} that are still stored.
          </p>
        </>
      )}
    </div>
  );
}
