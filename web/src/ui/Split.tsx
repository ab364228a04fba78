import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";

/** A map above a table, with a divider to drag. Without `top`, the table takes all the room. */
export function Split({ top, children }: { top: ComponentChildren; children: ComponentChildren }) {
  const whole = useRef<HTMLDivElement>(null);
  const [share, setShare] = useState(62);
  const resize = (percent: number) => setShare(Math.max(20, Math.min(88, percent)));
  return (
    <div class="split" ref={whole}>
      {top && (
        <div class="pane" style={{ flex: `0 0 ${share}%` }}>
          {top}
        </div>
      )}
      {top && (
        <div
          class="divider"
          role="separator"
          aria-label="Height of the map"
          aria-valuenow={Math.round(share)}
          tabIndex={0}
          onKeyDown={({ key }) =>
            resize(share + (key === "ArrowDown" ? 5 : key === "ArrowUp" ? -5 : 0))
          }
          onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
          onPointerMove={({ currentTarget, pointerId, clientY }) => {
            const box = whole.current?.getBoundingClientRect();
            if (box && currentTarget.hasPointerCapture(pointerId))
              resize((100 * (clientY - box.top)) / box.height);
          }}
        />
      )}
      <div class="pane">{children}</div>
    </div>
  );
}
